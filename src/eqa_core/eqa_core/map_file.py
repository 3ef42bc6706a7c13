"""A map file's only writer, which never replaces content that it has not read."""

import os
import time
from pathlib import Path
from tempfile import mkstemp

from eqa_core.errors import EqaError
from eqa_core.files import refuse_overwrite
from eqa_core.map_lock import lock_map_file
from eqa_core.stored_map import StoredMap, is_map_file, write_map


class MapFile:
    """The caller must hold `lock_map_file(path)`. Images are written as JPEG."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.temporary_path = path.with_name(f"{path.name}.temporary")
        self._identity: tuple[int, int, int] | None = None  # of the content that may be replaced

    def allow_replacement(self, is_allowed: bool) -> None:
        """Declare whether the current content has been read, and so may be replaced."""
        self._identity = self._read_identity() if is_allowed else None

    def write_map(self, stored: StoredMap) -> None:
        """Replace the file atomically. Raise EqaError if another program has written it."""
        if self._read_identity() not in (None, self._identity):
            raise EqaError(
                f"Another program has replaced {self.path}. Restart the navigator to use it."
            )
        write_map(stored, self.path, is_lossless=False)
        self.allow_replacement(True)

    def write_temporary_map(self, stored: StoredMap) -> None:
        """Write a map that may be of another house to `temporary_path`."""
        with lock_map_file(self.temporary_path) as target:
            refuse_overwrite(target, is_map_file, "navigator")
            write_map(stored, target, is_lossless=False)

    def move_to_backup(self) -> Path | None:
        """Rename the file, and return its new path; None if it does not exist."""
        if not self.path.exists():
            return None
        prefix = f"{self.path.name}.{time.strftime('%Y%m%d-%H%M%S')}."
        try:
            descriptor, name = mkstemp(".bak", prefix, self.path.parent)
            os.close(descriptor)
            return self.path.replace(name)
        except OSError as error:
            raise EqaError(f"Cannot rename {self.path}: {error.strerror}.") from error

    def _read_identity(self) -> tuple[int, int, int] | None:
        if not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
