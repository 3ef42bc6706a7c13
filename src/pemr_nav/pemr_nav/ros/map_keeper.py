"""The navigator node's map outside episodes: idle mapping, the map file and its services."""

import time
import traceback
from collections.abc import Callable

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_srvs.srv import Trigger

from eqa_core import EqaError
from eqa_core.results import Navigator
from eqa_core.ros.node import EqaNode, parse_optional_path
from pemr_nav.idle_mapping import IdleMapper
from pemr_nav.map_store import SAVE_PERIOD_SECONDS, MapStore
from pemr_nav.ros.polling import PollingTask
from pemr_nav.ros.robot import FRAME_BUFFER_SIZE, RobotClient
from pemr_nav.ros.sensor_sync import SensorSynchronizer
from pemr_nav.search.navigator import MapNavigator

SAVE_CHECK_PERIOD_SECONDS = 0.5
ERROR_THROTTLE_SECONDS = 30.0


class MapKeeper:
    def __init__(
        self,
        node: EqaNode,
        navigator: Navigator,
        robot: RobotClient,
        sensors: SensorSynchronizer,
        map_file: str,
        profile: str,
        on_map_change: Callable[[], None],
    ) -> None:
        """Raises EqaError if `map_file` is set, and cannot be used."""
        self._node, self._navigator, self._robot, self._sensors = node, navigator, robot, sensors
        self._on_map_change = on_map_change
        path = parse_optional_path(map_file)
        self._store = MapStore(path, navigator, profile) if path else None
        self._mapper = IdleMapper(navigator) if isinstance(navigator, MapNavigator) else None
        self._task: PollingTask[None] | None = None  # waits for one frame's depth and odometry
        self._stamp_ns = 0  # of the latest frame that was considered
        self._has_repeated_stamp = False
        self._logged_warning = ""
        node.create_steady_timer(SAVE_CHECK_PERIOD_SECONDS, self._on_timer)
        # Its own group, so that other callbacks run while a request waits for the writer thread.
        node.create_service(
            Trigger, "eqa/save_map", self._on_save_map, callback_group=ReentrantCallbackGroup()
        )

    @property
    def warning(self) -> str:
        """Why the map file does not hold what the robot observes; empty if it does."""
        return self._store.warning if self._store else ""

    def get_diagnostics(self) -> dict[str, object]:
        """Return keys and values for /diagnostics."""
        return {"map file": self._store.path if self._store else ""}

    def map_latest_frame(self) -> None:
        """Call after each sensor message, while no episode runs."""
        if self._mapper is None:
            return
        self._task = self._task or self._map_frame(self._mapper)
        try:
            next(self._task)
        except StopIteration:
            self._task = None
        except Exception as error:  # the node must stay available, whatever a model raises
            self._task = None
            cause = str(error) if isinstance(error, EqaError) else traceback.format_exc()
            self._node.get_logger().error(
                f"A frame was not mapped. {cause}", throttle_duration_sec=ERROR_THROTTLE_SECONDS
            )

    def finish_episode(self) -> None:
        """Discard the frame from before the episode, and save what the episode mapped."""
        self._reset_motion()
        self._save_if_due(0)

    def clear_map(self) -> str:
        """Start an empty map, and return a message for the user. The map file is renamed."""
        backup_path = self._store.start_new_map() if self._store else None
        if self._store is None:
            self._navigator.clear_map()
        self._reset_motion()
        self._on_map_change()
        return "The map was cleared." + (f" Its file is now {backup_path}." if backup_path else "")

    def flush_changes(self) -> str:
        """Wait until the map is saved, and return `warning`."""
        if self._store:
            self._store.flush_changes()
        return self.warning

    def close(self) -> None:
        """Save the last changes, and release the map file."""
        store, self._store = self._store, None
        try:
            if store:
                store.close()
        except EqaError as error:
            self._node.get_logger().error(str(error))

    def _reset_motion(self) -> None:
        self._task = None
        if self._mapper:
            self._mapper.reset_motion()

    def _map_frame(self, mapper: IdleMapper) -> PollingTask[None]:
        frames = self._robot.frames
        # The discrete simulator republishes its frames while idle; a camera stamps each one anew.
        self._has_repeated_stamp |= len({frame.stamp_ns for frame in frames}) < len(frames)
        if not frames or frames[-1].stamp_ns == self._stamp_ns:
            return
        is_real = self._robot.is_real or (
            len(frames) == FRAME_BUFFER_SIZE and not self._has_repeated_stamp
        )
        observation = yield from self._sensors.synchronize(frames[-1], is_real)
        if observation.pose is None:
            return
        self._stamp_ns = observation.stamp_ns
        if mapper.needs_view(observation.pose) and mapper.add_view(
            observation.view, time.monotonic()
        ):
            self._on_map_change()

    def _on_timer(self) -> None:
        self._save_if_due(SAVE_PERIOD_SECONDS)
        if (warning := self.warning) != self._logged_warning:
            self._logged_warning = warning
            if warning:
                self._node.get_logger().warning(warning)
            else:
                self._node.get_logger().info("The map file is in use.")

    def _save_if_due(self, period_seconds: float) -> None:
        try:
            if self._store:
                self._store.save_if_due(period_seconds)
        except EqaError as error:  # from loading the file again
            self._node.get_logger().error(str(error))

    async def _on_save_map(self, _: Trigger.Request, __: Trigger.Response) -> Trigger.Response:
        if self._store is None:
            return Trigger.Response(success=False, message="The parameter map_file is not set.")
        path, finished = self._store.path, Future(executor=self._node.executor)
        try:
            write = self._store.save_map()
        except EqaError as error:
            return Trigger.Response(success=False, message=str(error))
        write.add_done_callback(finished.set_result)
        await finished
        if failure := write.exception():
            return Trigger.Response(success=False, message=f"The map was not saved. {failure}")
        return Trigger.Response(success=True, message=f"Saved {path}.")
