"""Maps between episodes, while a joystick or another node drives the robot."""

import math

from eqa_core.motion import Pose
from eqa_core.results import View
from eqa_perception.mapping.map_compaction import compact_state
from pemr_nav.search.navigator import MapNavigator

MIN_MOTION = 0.02  # metres or radians; less is odometry noise
MIN_PAUSE_SECONDS = 2.0  # after which the robot may have been carried, or the house changed
# Metres or radians per second. Mapping a view delays the next, which is then not an odometry jump.
MAX_SPEED = 3.0
COMPACTION_INTERVAL_KEYFRAMES = 3000


class IdleMapper:
    """A robot that stands still is not mapped, and costs no inference."""

    def __init__(self, navigator: MapNavigator) -> None:
        self._navigator = navigator
        self._pose: Pose | None = None  # odometry, at the latest motion
        self._motion_time = -math.inf

    def reset_motion(self) -> None:
        """Call when an episode has moved the robot. The next view counts as a standstill."""
        self._pose, self._motion_time = None, -math.inf
        self._compact_if_due()

    def needs_view(self, odometry: Pose) -> bool:
        """Return whether the robot has moved, or has yet to look for its pose in a stored map."""
        builder = self._navigator.map_builder
        self._pose = self._pose or odometry
        has_moved = max(map(abs, self._pose.relative_pose_to(odometry))) > MIN_MOTION
        return has_moved or not (builder.is_localized or builder.semantic_map.poses)

    def add_view(self, view: View, time_seconds: float) -> bool:
        """Map `view` if it is needed, and return whether it became a keyframe."""
        if view.pose is None or not self.needs_view(view.pose):
            return False
        self._compact_if_due()
        builder, elapsed = self._navigator.map_builder, time_seconds - self._motion_time
        is_first_view, jump_limit = elapsed > MIN_PAUSE_SECONDS, builder.max_odometry_jump
        self._pose, self._motion_time = view.pose, time_seconds
        if not is_first_view:
            builder.max_odometry_jump = max(jump_limit, MAX_SPEED * elapsed)
        try:
            return self._navigator.observe(view, is_first_view)
        finally:
            builder.max_odometry_jump = jump_limit

    def _compact_if_due(self) -> None:
        """Indices change, so no search may be running."""
        builder = self._navigator.map_builder
        route_length = len(builder.semantic_map.poses) - builder.semantic_map.route_start
        if route_length > COMPACTION_INTERVAL_KEYFRAMES and builder.is_localized:
            builder.replace_map(compact_state(builder.export_state(), builder.classifier))
