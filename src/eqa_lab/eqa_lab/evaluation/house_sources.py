"""Resolution of `--houses` arguments, and the questions of an eqa_v1.json."""

import os
import re
from collections.abc import Container, Sequence
from pathlib import Path

from eqa_core import EqaError
from eqa_sim_bridge.formats import eqa_v1
from eqa_sim_bridge.formats.suncg import find_house_directories
from eqa_sim_bridge.formats.suncg_export import sanitize_directory_name
from eqa_sim_bridge.houses.sources import SCENE_SUFFIXES


def resolve_houses(arguments: Sequence[str]) -> Sequence[int | str]:
    """Return the seeds of one half-open range `A:B`, or else a list of seeds and paths.

    A directory expands to the houses that it contains.
    """
    if len(arguments) == 1 and (bounds := re.fullmatch(r"(\d{1,18}):(\d{1,18})", arguments[0])):
        seeds = range(int(bounds[1]), int(bounds[2]))
        if not seeds:
            raise EqaError(f"--houses {arguments[0]} is an empty range: B must exceed A in A:B.")
        return seeds
    houses: list[str] = []
    for argument in arguments:
        path, entries = Path(argument), []
        if os.path.isdir(path) and not (entries := find_house_directories(path)):  # noqa: PTH112
            entries = [file for file in sorted(path.iterdir()) if _is_house_file(file.name.lower())]
        houses += [str(house) for house in entries] or [argument]
    return houses


def _is_house_file(name: str) -> bool:
    return name.endswith((".json", ".sh3d", *SCENE_SUFFIXES)) and not name.endswith(".labels.json")


def read_questions(
    path: Path, split: str, houses: Sequence[int | str]
) -> tuple[dict[int | str, list[eqa_v1.AnnotatedQuestion]], int, list[str]]:
    """Return (questions by house, unsupported question count, IDs of missing houses).

    `path` is an eqa_v1.json.
    """
    by_name, unsupported_count = eqa_v1.read_questions(path, split)
    names = {house: _get_house_id(house, by_name) for house in houses}
    questions = {house: by_name[name] for house, name in names.items() if name in by_name}
    if not questions:
        raise EqaError(
            f"No house of {path.name}'s split {split!r}, such as {min(by_name)}, is among those "
            "given. Pass the directory that contains them to --houses."
        )
    return questions, unsupported_count, sorted(by_name.keys() - names.values())


def _get_house_id(house: int | str, house_ids: Container[str]) -> str:
    """Return the file stem, or its exported form: "my home.sh3d" is exported as "my_home"."""
    stem = Path(str(house)).stem
    return stem if stem in house_ids else sanitize_directory_name(stem)
