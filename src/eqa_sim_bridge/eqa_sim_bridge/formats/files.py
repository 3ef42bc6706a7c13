"""Size-limited file access, confined to a ZIP archive or a directory tree."""

import hashlib
import io
import json
import os
import posixpath
import unicodedata
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, TypeVar

import msgspec

from eqa_core import EqaError

Parsed = TypeVar("Parsed")

MAX_FILE_MEGABYTES = 300
MAX_EXPANDED_MEGABYTES = 1000
MAX_ARCHIVE_MEMBERS = 20_000


class FileSource(Protocol):
    def read(self, name: str) -> bytes | None:
        """Return the content of `name`, ignoring case, or None if the source has no such file."""


def resolve_relative_path(name: str, reference: str) -> str:
    """Return the path of `reference`, which is relative to the file `name`."""
    return posixpath.join(posixpath.dirname(name), reference.replace("\\", "/"))


def _normalize_path(name: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(name.replace("\\", "/"))).casefold()


def read_file(path: Path, max_megabytes: int = MAX_FILE_MEGABYTES) -> bytes:
    """Return the file's content. Raises EqaError if it is missing, empty or too large."""
    try:
        if not path.is_file():
            raise EqaError(f"There is no file {path}. Check the path.")
        if path.stat().st_size > max_megabytes * 1e6:
            raise EqaError(f"{path.name} is larger than {max_megabytes} MB. Reduce its size.")
        content = path.read_bytes()
    except OSError as error:
        raise EqaError(f"{path.name}: {error.strerror}. Check its permissions.") from None
    if not content.strip():
        raise EqaError(f"{path.name} is empty. Save it again.")
    return content


def read_json(path: Path, schema: type[Parsed], max_megabytes: int) -> Parsed:
    """Return the JSON file at `path`, validated against and converted to `schema`."""
    return parse_json(read_file(path, max_megabytes), path, schema)


def parse_json(content: bytes, path: Path, schema: type[Parsed]) -> Parsed:
    """Return JSON `content` converted to `schema`. `path` is used only in error messages."""
    try:
        return msgspec.convert(json.loads(content), schema, strict=False)
    except msgspec.ValidationError as error:
        raise EqaError(f"{path.name} does not match the expected schema: {error}.") from None
    except (ValueError, RecursionError) as error:
        raise EqaError(f"{path.name} is not valid JSON ({error}). Save it again.") from None


class ZipSource:
    """A ZIP archive that is read in memory and never extracted to disk."""

    def __init__(self, path: Path) -> None:
        content = read_file(path)
        self.digest = hashlib.sha256(content).hexdigest()
        try:
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            raise EqaError(
                f"{path.name} is truncated or is not a ZIP archive ({path.suffix} files are). "
                "Save or copy it again."
            ) from None
        members = self._zip.infolist()
        member_megabytes = [member.file_size / 1e6 for member in members]
        if len(members) > MAX_ARCHIVE_MEMBERS:
            raise EqaError(
                f"{path.name} has more than {MAX_ARCHIVE_MEMBERS} members. Split the archive."
            )
        if (
            sum(member_megabytes) > MAX_EXPANDED_MEGABYTES
            or max(member_megabytes, default=0) > MAX_FILE_MEGABYTES
        ):
            raise EqaError(
                f"{path.name} expands to {sum(member_megabytes):.0f} MB. The limit is "
                f"{MAX_EXPANDED_MEGABYTES} MB, and {MAX_FILE_MEGABYTES} MB per member."
            )
        self._members = {_normalize_path(member.filename): member for member in members}

    def read(self, name: str) -> bytes | None:
        member = self._members.get(_normalize_path(name.lstrip("/")))
        if member is None:
            return None
        try:
            with self._zip.open(member) as file:
                return file.read(member.file_size)  # bounded even if the header is wrong
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
            raise EqaError(f"{name} is corrupt in the archive ({error}). Copy it again.") from None


class DirectorySource:
    """A directory tree with case-insensitive lookup."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._listings: dict[Path, dict[str, Path]] = {}

    def find_path(self, name: str) -> Path | None:
        """Return the path that matches `name`, or None.

        Each component is matched against a directory listing, so `..` and `/` cannot escape.
        """
        path = self._root
        for part in _normalize_path(name).split("/"):
            if path not in self._listings:
                entries = sorted(path.iterdir()) if path.is_dir() else []
                self._listings[path] = {_normalize_path(entry.name): entry for entry in entries}
            if part not in self._listings[path]:
                return None
            path = self._listings[path][part]
        return path

    def read(self, name: str) -> bytes | None:
        return _read_optional_file(self.find_path(name))


class SearchPathSource:
    """Directory trees that are searched in order. A symbolic link may not lead outside them."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._sources = {root.resolve(): DirectorySource(root) for root in roots}

    def find_path(self, name: str) -> Path | None:
        """Return the first file or directory that matches `name`, or None."""
        for source in self._sources.values():
            path = source.find_path(name)
            if path and any(map(Path(os.path.realpath(path)).is_relative_to, self._sources)):
                return path
        return None

    def read(self, name: str) -> bytes | None:
        return _read_optional_file(self.find_path(name))


def _read_optional_file(path: Path | None) -> bytes | None:
    return read_file(path) if path and path.is_file() and path.stat().st_size else None
