"""Per-episode results as JSON Lines. A run appends to its file, and can resume from it."""

import codecs
import fcntl
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from eqa_core import EqaError
from eqa_core.files import refuse_overwrite, write_atomically
from eqa_lab.evaluation.output_checks import read_first_line

LINE_PREFIX = b'{"version":1,"house":'
REQUIRED_METRICS = (
    "accuracy",
    "success_rate",
    "o_T",
    "spl",
    "steps",
    "collisions",
    "contacts",
    "falls",
    "abort_rate",
)


class EpisodeRecord(msgspec.Struct):
    """One line. `house`, `question` and `start` identify the episode between runs."""

    version: Literal[1]
    house: str
    question: str
    start: tuple[float, float, float]  # x, y and yaw
    truth: str
    navigator: str
    answer: str
    fault: str  # why the robot could not continue; empty if it could
    metrics: dict[str, float]
    sensor_errors: dict[str, float]  # those that differ from the ideal
    guess: str = ""
    # Lines of release 0.4.0 lack the remaining fields, so they can be compared but not resumed.
    kind: str = ""  # of the question
    controls: dict[str, dict[str, float]] = {}  # each control's metrics in this episode
    house_digest: str = ""
    index: int = 0  # among the episodes of the house
    settings: dict[str, str] = {}


def read_episode_records(path: Path) -> list[EpisodeRecord]:
    """Return the lines of `path`, without one that a kill truncated, or raise EqaError.

    A later line for the same episode of a run replaces an earlier one.
    """
    try:
        content = _strip_truncated_line(path.read_bytes().removeprefix(codecs.BOM_UTF8))
        records = msgspec.json.Decoder(EpisodeRecord).decode_lines(content)
    except OSError as error:
        raise EqaError(f"Cannot read {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise EqaError(f"{path} is not output of `eqa eval --episodes-file`: {error}.") from error
    latest: dict[object, EpisodeRecord] = {}
    for number, record in enumerate(records, 1):
        if missing := [key for key in REQUIRED_METRICS if key not in record.metrics]:
            raise EqaError(f"Episode {number} of {path} lacks the metric {missing[0]}.")
        key = (record.house_digest, record.index, *record.settings.values())
        latest[key if record.house_digest else number] = record
    return list(latest.values())


def _strip_truncated_line(content: bytes) -> bytes:
    last_line = content.rpartition(b"\n")[2]
    if _starts_as_record(last_line):
        try:
            msgspec.json.decode(last_line)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return content.removesuffix(last_line)
    return content


def _starts_as_record(line: bytes) -> bool:
    return LINE_PREFIX.startswith(line[: len(LINE_PREFIX)])


def check_episodes_path(path: Path) -> None:
    """Raise EqaError if `path` exists, and is neither empty nor an episodes file."""

    def is_episodes_file(file: Path) -> bool:
        line = read_first_line(file).encode().removeprefix(codecs.BOM_UTF8)
        return _starts_as_record(line) if line else not file.stat().st_size

    refuse_overwrite(path, is_episodes_file, "eqa eval")


def read_resumable_records(
    path: Path, settings: Mapping[str, str], episode_limits: Mapping[str, int]
) -> list[EpisodeRecord]:
    """Return the lines of `path`, if it exists. Raise EqaError if one is from another run.

    `episode_limits` has the maximum episode count of each house of this run, by digest.
    """
    check_episodes_path(path)
    records = read_episode_records(path) if path.exists() else []
    remedy = "Use another --episodes-file, or delete this one."
    for record in records:
        if not record.settings:
            raise EqaError(f"{path} has no settings, so it cannot be resumed. {remedy}")
        if differences := [
            f"{key} {record.settings.get(key)!s:.80} (now {value})"
            for key, value in settings.items()
            if record.settings.get(key) != value
        ]:
            raise EqaError(
                f"{path} was written with other settings: {'; '.join(differences)}. {remedy}"
            )
        if not 0 <= record.index < episode_limits.get(record.house_digest, 0):
            raise EqaError(
                f"{path} has episode {record.index + 1} of house {record.house!r:.80}, which "
                f"--houses, --dataset and --episodes do not select. {remedy}"
            )
    return records


@contextmanager
def lock_episodes_file(path: Path) -> Iterator[None]:
    """Exclude other runs from `path`, and end it with a complete line, ready for appending."""
    with _translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b", buffering=0)
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EqaError(f"Another `eqa eval` is writing {path}.") from None
        with _translate_write_errors(path):
            content = _strip_truncated_line(path.read_bytes())
            file.truncate(len(content))
            if content and not content.endswith(b"\n"):
                file.write(b"\n")
        try:
            yield
        finally:
            if path.is_file() and not path.stat().st_size:
                path.unlink()


def append_episode_records(path: Path, records: Iterable[EpisodeRecord]) -> None:
    """Append `records` in one write, so that the lines of several workers do not interleave."""
    with _translate_write_errors(path), path.open("ab") as file:
        file.write(msgspec.json.Encoder().encode_lines(records))
        file.flush()
        os.fsync(file.fileno())


def write_episode_records(path: Path, records: Iterable[EpisodeRecord]) -> None:
    write_atomically(path, msgspec.json.Encoder().encode_lines(records))


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EqaError(f"Cannot write {path}: {error.strerror}.") from error
