"""Starts a headless Chromium that makes no connections of its own."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from eqa_core import EqaError

if TYPE_CHECKING:
    from playwright.sync_api import Browser

EXECUTABLE_NAMES = ("chromium", "chromium-browser", "google-chrome")
ARGUMENTS = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
    "--disable-component-update", "--disable-sync",
]  # fmt: skip


def find_chromium() -> str | None:
    """Return the path of Chromium's executable, or None if it is not on the PATH."""
    return next(filter(None, map(shutil.which, EXECUTABLE_NAMES)), None)


@contextmanager
def launch_chromium() -> Iterator["Browser"]:
    """Yield a browser, which closes when the context exits."""
    from playwright.sync_api import sync_playwright

    if not (path := find_chromium()):
        raise EqaError(f"None of {', '.join(EXECUTABLE_NAMES)} is on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=ARGUMENTS)
