"""The lock that makes one process the only writer of a map file."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from eqa_core.errors import EqaError


@contextmanager
def lock_map_file(path: Path) -> Iterator[Path]:
    """Yield `path` without symbolic links. Raise EqaError if another writer holds its lock.

    The operating system releases the lock of a killed process, whose partial file is deleted here.
    """
    try:
        target = path.resolve()
        if target.is_dir():
            raise EqaError(f"{path} is a directory; expected a map file or a new path.")
        lock = FileLock(target.with_name(f".{target.name}.lock"), thread_local=False)
        lock.acquire(blocking=False)
    except Timeout:
        raise EqaError(
            f"Another navigator or command is writing the map {path}. End it, or use a copy."
        ) from None
    except (OSError, RuntimeError, ValueError) as error:
        raise EqaError(f"Cannot write the map {path}: {error}") from error
    try:
        for partial_path in target.parent.glob(f".{glob.escape(target.name)}.*.part"):
            if partial_path.name.removeprefix(f".{target.name}.").removesuffix(".part").isdigit():
                partial_path.unlink(missing_ok=True)
        yield target
    finally:
        lock.release()
