"""Expands the paths that a user gives into photos, videos and bags."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from eqa_core import EqaError
from eqa_lab.source_options import SourceOptions

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".heic", ".heif", ".hif", ".avif"),
    *(".png", ".webp", ".bmp", ".tif", ".tiff", ".ppm", ".pgm"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".flv", ".ogv"),
    *(".mts", ".m2ts", ".ts", ".mpg", ".mpeg", ".h264", ".gif"),
)
# The stem, without the index of a split file, and the storage format. ROS 1 appends ".active"
# until it closes a file; rosbag2 appends ".zstd" when it compresses one.
BAG_FILE_PATTERN = re.compile(r"(.*?)(?:_\d+)?\.(mcap|db3|bag)(?:\.zstd|\.active)?", re.IGNORECASE)
BAG_SIDECAR_PATTERN = re.compile(r"metadata\.yaml|.*\.db3-(wal|shm|journal)")


class SourceKind(Enum):
    PHOTO = "photo"
    VIDEO = "video"
    BAG = "bag"


class Source(NamedTuple):
    kind: SourceKind
    path: Path  # names the source in messages: its first file, or a bag's directory
    files: tuple[Path, ...]  # several for a split bag


def list_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return the sources in `paths`, in order. Raise EqaError if there is none.

    A directory's entries are in numeric order. Those that are not read are reported to `options`.
    """
    files = [file for path in paths for file in _list_files(path, options)]
    sources: list[Source] = []
    for bag_key, group in groupby(files, _get_bag_key):
        if bag_key is None:
            sources += [
                Source(_get_kind(file) or SourceKind.PHOTO, file, (file,)) for file in group
            ]
        else:
            bag_files = tuple(sorted(group, key=_make_numeric_sort_key))
            directory = bag_files[0].parent
            path = directory if directory.name == bag_key[1] else bag_files[0]
            sources.append(Source(SourceKind.BAG, path, bag_files))
    if not sources:
        raise EqaError(f"{', '.join(map(str, paths))} contains no photo, video or bag.")
    return sources


def list_source_kinds(paths: Sequence[Path]) -> set[SourceKind]:
    """Return the kinds of the sources in `paths`, without reporting what is skipped."""
    return {source.kind for source in list_sources(paths, SourceOptions().without_reports())}


def _get_kind(file: Path) -> SourceKind | None:
    if BAG_FILE_PATTERN.fullmatch(file.name):
        return SourceKind.BAG
    if file.suffix.lower() in VIDEO_SUFFIXES:
        return SourceKind.VIDEO
    return SourceKind.PHOTO if file.suffix.lower() in IMAGE_SUFFIXES else None


def _get_bag_key(file: Path) -> tuple[Path, str, str] | None:
    """Return a key that the files of one split bag share; None for other files."""
    match = BAG_FILE_PATTERN.fullmatch(file.name)
    return (file.parent, match[1], match[2].lower()) if match else None


def _list_files(path: Path, options: SourceOptions) -> Iterator[Path]:
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        yield path
        return
    entries = _list_entries(path, options)
    kinds = {entry: _get_kind(entry) for entry in entries if entry.is_file()}
    for entry in entries:
        if entry.is_dir():
            # Beside media files, a subdirectory often holds thumbnails or a command's output.
            is_searched = not (any(kinds.values()) or entry.is_symlink())
            if is_searched or any(map(_get_bag_key, entry.glob("*"))):
                yield from _list_files(entry, options)
            else:
                options.report_skipped(entry, "skipped; give this subdirectory as a path too.")
        elif kinds.get(entry):
            # An interrupted compression leaves the complete original beside a partial copy.
            if not (entry.suffix == ".zstd" and entry.with_suffix("") in kinds):
                yield entry
        elif entry not in kinds:
            options.report_skipped(entry, "skipped; it is a broken link or a special file.")
        elif not BAG_SIDECAR_PATTERN.fullmatch(entry.name):
            options.report_skipped(entry, "skipped; not the suffix of a photo, video or bag.")


def _list_entries(directory: Path, options: SourceOptions) -> list[Path]:
    try:
        entries = [entry for entry in directory.iterdir() if not entry.name.startswith(".")]
    except OSError as error:
        options.report_skipped(directory, f"skipped; {error.strerror}.")
        return []
    return sorted(entries, key=_make_numeric_sort_key)


def _make_numeric_sort_key(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name.casefold())
