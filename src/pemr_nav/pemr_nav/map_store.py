"""Keeps a navigator's map in a file: loads it at the start, and saves it off the control loop."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from types import TracebackType

from eqa_core import EqaError
from eqa_core.map_file import MapFile
from eqa_core.map_lock import lock_map_file
from eqa_core.results import Navigator
from eqa_core.stored_map import StoredMap, read_map
from eqa_perception.mapping.grid import FINE_CELL_METRES
from eqa_perception.mapping.map_compaction import compact_state
from eqa_perception.mapping.map_export import from_stored_map, to_stored_map
from eqa_perception.mapping.map_state import MapState, copy_state
from eqa_perception.mapping.scene_graph import build_scene_graph
from eqa_perception.mapping.semantic_map import SemanticMap
from pemr_nav.search.navigator import MapNavigator

SAVE_PERIOD_SECONDS = 15.0  # while the map changes
MAX_CLOCK_SKEW_SECONDS = 60.0  # a file from farther in the future shows that a clock is wrong
MIN_TEMPORARY_KEYFRAME_COUNT = 40  # for a temporary map to be saved; relocalisation needs fewer
MIN_MAP_SQUARE_METRES = 8.0  # of free floor, for relocalisation


class MapStore:
    """The only writer of `path`, until `close`. Call its methods from the navigator's thread."""

    def __init__(
        self,
        path: Path,
        navigator: Navigator,
        profile: str,
        read_clock: Callable[[], float] = time.time,
    ) -> None:
        """Resume from `path` if it exists. Raise EqaError if it is unusable, or is locked.

        `read_clock` returns the Unix time in seconds.
        """
        if not isinstance(navigator, MapNavigator):
            raise EqaError("A map file needs a navigator that builds a map, such as pemr-map.")
        self._navigator, self._builder, self._profile = navigator, navigator.map_builder, profile
        self._finder = self._builder.recognizer.embedder.source if self._builder.recognizer else ""
        self._read_clock = read_clock
        self._writer = ThreadPoolExecutor(1, "map_writer")
        self._write: Future[None] = Future()  # the latest
        self._write.set_result(None)
        self._write_error = ""
        self._revision: tuple[float, int, int]  # the map's time, keyframe count and object count
        with ExitStack() as cleanup:
            self.path = cleanup.enter_context(lock_map_file(path))
            self._file = MapFile(self.path)
            self._load_map()
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> "MapStore":
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    @property
    def warning(self) -> str:
        """Why the file does not hold what the robot observes; empty if it does."""
        sentences = [self._write_error]
        if not self._builder.is_localized:
            sentences.append(
                f"The robot is not localised in {self.path}, which is left unchanged. "
                "It uses a temporary map until it recognises a mapped place."
            )
            if self._has_temporary_file:
                sentences.append(f"That map is in {self._file.temporary_path}.")
        return " ".join(filter(None, sentences))

    def save_if_due(self, period_seconds: float = SAVE_PERIOD_SECONDS) -> None:
        """Start a save if the map has changed, and the last one began `period_seconds` ago."""
        self._track_map()
        builder = self._builder
        has_changed = self._revision != self._saved_revision or self._write_error
        is_due = time.monotonic() - self._save_time >= period_seconds and self._write.done()
        if not (has_changed and is_due and builder.semantic_map.poses):
            return
        if builder.is_localized:
            self.save_map()
        elif len(builder.semantic_map.poses) >= MIN_TEMPORARY_KEYFRAME_COUNT:
            self._save_temporary_map()

    def save_map(self) -> Future[None]:
        """Start a save, whose future holds its error. Raise EqaError if there is no map to save."""
        self._track_map()
        if not self._builder.is_localized:
            raise EqaError(self.warning)
        if not self._builder.semantic_map.poses:
            raise EqaError('The map is empty. Drive the robot, or ask it to "explore".')
        return self._start_write(self._builder.export_state(), self._file.write_map)

    def start_new_map(self) -> Path | None:
        """Clear the map. Rename its file, if there is one, and return the new path."""
        self.flush_changes()
        backup_path = self._file.move_to_backup()
        self._load_map()
        return backup_path

    def flush_changes(self) -> None:
        """Wait until the file holds the map, or `warning` says why it does not."""
        wait([self._write])
        self.save_if_due(0)
        wait([self._write])

    def close(self) -> None:
        """Save the last changes and release the file. Raise EqaError if they were not saved."""
        with self._cleanup, self._writer:
            self.flush_changes()
        if self._write_error:
            raise EqaError(self._write_error)

    def _track_map(self) -> None:
        """Record when the map last changed. Load it again if the navigator has discarded it."""
        if not self._builder.keeps_map:
            wait([self._write])
            self._load_map()
        semantic_map = self._builder.semantic_map
        revision = semantic_map.time, len(semantic_map.poses), semantic_map.objects.count
        if revision != self._revision:
            self._revision, self._updated_at = revision, self._read_clock()

    def _load_map(self) -> None:
        self._navigator.clear_map()
        self._builder.keeps_map = True
        self._revision = self._saved_revision = 0.0, 0, 0
        self._save_time, self._updated_at = time.monotonic(), self._read_clock()
        self._write_error, self._has_temporary_file = "", False
        self._file.allow_replacement(False)
        if self.path.exists():
            state = self._read_state()
            try:
                self._builder.resume_map(state)
            except EqaError as error:
                raise EqaError(f"Cannot resume from {self.path}. {error}") from error
            self._file.allow_replacement(True)

    def _read_state(self) -> MapState:
        stored = read_map(self.path)
        if not stored.state:
            raise EqaError(
                f"{self.path} only answers questions, because its recording has no odometry or an "
                "earlier release wrote it. Run `eqa map` on a bag with odometry, or use a new path."
            )
        if stored.profile != self._profile:
            raise EqaError(
                f"{self.path} was built with the profile {stored.profile}, not {self._profile}. "
                "Use that profile, or a new path."
            )
        try:
            state = from_stored_map(stored, self._builder.robot, self._finder)
        except EqaError as error:
            raise EqaError(f"Cannot resume from {self.path}. {error}") from error
        semantic_map, max_age = state.semantic_map, self._navigator.max_memory_age
        elapsed = -math.inf if stored.updated_at is None else self._read_clock() - stored.updated_at
        # After an interval of unknown length, every observation is checked by looking.
        semantic_map.time += max(elapsed, 0)
        semantic_map.begin_question(max_age if elapsed > -MAX_CLOCK_SKEW_SECONDS else -1)
        semantic_map.occupancy.clear_collisions()  # whatever blocked a step may have gone
        return state

    def _save_temporary_map(self) -> None:
        """A stored map that is too small to relocalise in would block every save, so it yields."""
        builder = self._builder
        stored_area = _measure_free_area(builder.export_state().semantic_map)
        if stored_area < MIN_MAP_SQUARE_METRES < _measure_free_area(builder.semantic_map) / 2:
            self._file.move_to_backup()
            builder.discard_reference()
            self.save_map()
        else:
            self._has_temporary_file = True
            self._start_write(builder.export_temporary_state(), self._file.write_temporary_map)

    def _start_write(self, state: MapState, write: Callable[[StoredMap], None]) -> Future[None]:
        self._saved_revision, self._save_time = self._revision, time.monotonic()
        arguments = copy_state(state), self._updated_at, write
        self._write = self._writer.submit(self._write_state, *arguments)
        return self._write

    def _write_state(
        self, state: MapState, updated_at: float, write: Callable[[StoredMap], None]
    ) -> None:
        """Runs in the writer thread, on a copy of the map."""
        try:
            state = compact_state(state, self._builder.classifier)
            graph = build_scene_graph(state.semantic_map, self._builder.classifier)
            stored = to_stored_map(state, graph, self._finder)
            write(replace(stored, profile=self._profile, updated_at=updated_at))
            self._write_error = ""
        except Exception as error:
            cause = error if isinstance(error, EqaError) else repr(error)
            self._write_error = f"The map was not saved. {cause}"
            raise


def _measure_free_area(semantic_map: SemanticMap) -> float:
    """Return square metres."""
    return int((semantic_map.occupancy.to_occupancy_grid() == 0).sum()) * FINE_CELL_METRES**2
