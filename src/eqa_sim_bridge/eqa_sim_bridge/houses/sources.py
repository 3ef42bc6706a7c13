"""Loads a house from a seed, a file in a supported format, or a SUNCG directory."""

import os
import random
import re
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

from eqa_core.errors import EqaError
from eqa_sim_bridge.houses.building import build_house
from eqa_sim_bridge.houses.floor_plan import generate_plan
from eqa_sim_bridge.houses.furnishing import furnish_plan
from eqa_sim_bridge.houses.model import House
from eqa_sim_bridge.houses.plan import Blueprint

if TYPE_CHECKING:
    from eqa_sim_bridge.formats.library import FurnitureLibrary

LEVEL_SEPARATOR = "#"  # as in "home.sh3d#1st floor"
SCENE_SUFFIXES = (".glb", ".gltf", ".world", ".sdf")
JSON_PREFIX_BYTES = 1024
KNOWN_FORMATS = (
    "an integer seed, a ProcTHOR .json file, a Sweet Home 3D .sh3d file, a glTF scene "
    "(.glb, .gltf), a Gazebo world (.world, .sdf) or a SUNCG house directory"
)


def generate_house(seed: int, library: "FurnitureLibrary | None" = None) -> House:
    """Return the furnished house of `seed`. `library` changes only the object models."""
    return _build_from_blueprint(*_generate_blueprint(seed), library)


def load_house(source: int | str | Path, library: "FurnitureLibrary | None" = None) -> House:
    """Return the house of `source`: a seed if it is an integer or integer string, else a path."""
    if (seed := _parse_seed(source)) is not None:
        return generate_house(seed, library)

    # The readers are imported lazily to reduce start-up time for generated houses.
    path, level = _split_level(str(source))
    suffix = path.suffix.lower()
    if suffix == ".sh3f":
        raise EqaError(f"{path} is a furniture library, not a house. Pass it to --furniture.")
    if suffix == ".sh3d":
        from eqa_sim_bridge.formats.sweet_home import read_home as read_house
    elif suffix in SCENE_SUFFIXES:
        from eqa_sim_bridge.formats.scene import read_scene as read_house
    elif os.path.isdir(path) or _is_in_suncg_directory(path):  # noqa: PTH112
        from eqa_sim_bridge.formats.suncg import read_house as read_house
    elif suffix != ".json" and os.path.isfile(path) and not _starts_as_json_object(path):  # noqa: PTH113
        raise EqaError(f"{path} has an unknown format. A house is {KNOWN_FORMATS}.")
    else:
        return _build_from_blueprint(*_read_procthor_blueprint(str(source)), library)
    if library:
        raise EqaError(f"{path} has its own furniture. Omit --furniture.")
    try:
        return read_house(path, level)
    except EqaError as error:
        raise EqaError(f"Cannot load the house {str(path)!r}: {error}") from None
    except OSError as error:
        raise EqaError(f"Cannot load the house {str(path)!r}: {error.strerror}.") from None


def _split_level(source: str) -> tuple[Path, str | None]:
    """Return (path, level or None). The longest existing prefix is the path: it may contain "#"."""
    separator_indices = [
        index for index, character in enumerate(source) if character == LEVEL_SEPARATOR
    ]
    for end in (len(source), *reversed(separator_indices)):
        if os.path.exists(source[:end]):  # noqa: PTH110
            return Path(source[:end]), source[end + 1 :].strip() or None
    return Path(source), None


def _starts_as_json_object(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return b"{" in file.read(JSON_PREFIX_BYTES).lstrip()[:4]  # after a byte order mark
    except OSError as error:
        raise EqaError(f"Cannot load the house {str(path)!r}: {error.strerror}.") from None


def _is_in_suncg_directory(path: Path) -> bool:
    has_suncg_name = path.name.lower() in ("house.json", "house.obj")
    return (
        has_suncg_name and path.parent.is_dir() and any(path.parent.glob("[Hh][Oo]*.[Oo][Bb][Jj]"))
    )


def load_blueprint(source: int | str | Path) -> Blueprint:
    """Return the blueprint of a seed or ProcTHOR file. Mesh-based formats raise EqaError."""
    if (seed := _parse_seed(source)) is not None:
        return _generate_blueprint(seed)[0]
    path = _split_level(str(source))[0]
    if path.suffix.lower() != ".json" or _is_in_suncg_directory(path):
        raise EqaError(
            f"{source} is neither a seed nor a ProcTHOR file, so it has no plan to store. "
            "`eqa house --export` writes other houses with their questions."
        )
    return _read_procthor_blueprint(str(source))[0]


def _parse_seed(source: int | str | Path) -> int | None:
    if not isinstance(source, str | Path):
        return source
    is_integer_string = isinstance(source, str) and re.fullmatch(r"\s*[+-]?\d{1,100}\s*", source)
    return int(str(source)) if is_integer_string else None


def _generate_blueprint(seed: int) -> tuple[Blueprint, random.Random]:
    if not isinstance(seed, Integral) or seed < 0:
        raise EqaError(f"{seed!r} is not a house seed. Use an integer, 0 or more.")
    rng = random.Random(int(seed))
    plan = generate_plan(rng)
    return Blueprint(str(seed), plan, tuple(furnish_plan(plan, rng)), rng.getrandbits(32)), rng


def _read_procthor_blueprint(source: str | Path) -> tuple[Blueprint, random.Random]:
    from eqa_sim_bridge.houses.procthor import read_procthor

    plan, placements = read_procthor(source)
    # The placement styles derive from the file's content, so this seed does too.
    rng = random.Random(repr((plan.rooms, [placement.style for placement in placements])))
    all_placements = tuple(furnish_plan(plan, rng, existing=placements))
    return Blueprint(Path(source).stem, plan, all_placements, rng.getrandbits(32)), rng


def _build_from_blueprint(
    blueprint: Blueprint, rng: random.Random, library: "FurnitureLibrary | None"
) -> House:
    library_items = library.select_items(blueprint.placements, rng) if library else ()
    return build_house(
        blueprint.name, blueprint.plan, blueprint.placements, blueprint.style, library_items
    )
