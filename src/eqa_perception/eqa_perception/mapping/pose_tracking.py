"""The camera's pose on the map, from wheel odometry corrected by visual odometry."""

import math

from eqa_core.motion import ORIGIN, Pose
from eqa_perception.mapping.visual_odometry import Keyframe, estimate_motion, refine_motion

MAX_SLIP_FRACTION = 0.012  # odometry with a smaller relative yaw error is used uncorrected
MAX_ALIGNMENT_ERROR = 0.55  # above this, two frames are taken to show different scenes
# While odometry is uncorrected, only the first turns and then every n-th turn are checked.
INITIAL_TURN_CHECKS = 4
TURN_CHECK_INTERVAL = 6
MIN_TURN_RADIANS = 0.25
SCALE_PRIOR_WEIGHT = 0.05  # squared radians of evidence for a scale of 1
MAX_CONTINUOUS_METRES = 0.6
MAX_CONTINUOUS_RADIANS = 0.6
# The standard deviation of odometry: a constant, plus a fraction of the distance or turn.
ODOMETRY_BASE_STD = Pose(0.001, 0.001, 0.004)
ODOMETRY_RELATIVE_STD = Pose(0.01, 0.004, 0.02)


class PoseTracker:
    def __init__(self) -> None:
        self.pose = ORIGIN  # of the last keyframe, in the map frame
        self._odometry: Pose | None = None
        self._keyframe: Keyframe | None = None
        # Sums for the least-squares ratio of measured to reported yaw.
        self._scale_numerator = self._scale_denominator = SCALE_PRIOR_WEIGHT
        self._turn_count = 0
        self.always_correct = False  # also odometry whose scale is right, since it may still drift
        self.alignment_count = self.alignment_failure_count = 0  # of keyframes with odometry

    @property
    def odometry_scale(self) -> float:
        """The estimated ratio of true to reported motion; exactly 1 within MAX_SLIP_FRACTION."""
        scale = self._scale_numerator / self._scale_denominator
        return scale if abs(scale - 1) > MAX_SLIP_FRACTION else 1.0

    def predict_pose(self, odometry: Pose) -> Pose:
        """Return the map-frame pose for an `odometry` reading after the last keyframe."""
        if self._odometry is None:
            return odometry
        return self.pose.compose(self._scale_motion(self._odometry.relative_pose_to(odometry)))

    def track_keyframe(self, keyframe: Keyframe, odometry: Pose | None) -> Pose:
        """Return the map-frame pose of the next keyframe. Without `odometry`, use images alone."""
        if self._keyframe is None:
            self.pose = odometry or ORIGIN
        elif odometry is None or self._odometry is None:
            self.pose = self.pose.compose(estimate_motion(self._keyframe, keyframe)[0])
        else:
            reported = self._odometry.relative_pose_to(odometry)
            self.pose = self.pose.compose(self._correct_motion(self._keyframe, keyframe, reported))
        self._keyframe, self._odometry = keyframe, odometry
        return self.pose

    def correct_heading(self, radians: float) -> Pose:
        """Turn the last keyframe's pose by `radians`, and return it."""
        self.pose = self.pose.compose(Pose(0.0, 0.0, radians))
        return self.pose

    def is_continuous_with(self, keyframe: Keyframe, odometry: Pose) -> bool:
        """Return whether `keyframe` aligns with the last one; false for a displaced robot."""
        if self._keyframe is None or self._odometry is None:
            return False
        motion = self._odometry.relative_pose_to(odometry)
        distance = math.hypot(motion.x, motion.y)
        if distance >= MAX_CONTINUOUS_METRES or abs(motion.yaw) >= MAX_CONTINUOUS_RADIANS:
            return False
        _, error = refine_motion(self._keyframe, keyframe, motion, _compute_odometry_std(motion))
        return error < MAX_ALIGNMENT_ERROR

    def _scale_motion(self, motion: Pose) -> Pose:
        return Pose(*(component * self.odometry_scale for component in motion))

    def _correct_motion(self, previous: Keyframe, current: Keyframe, reported: Pose) -> Pose:
        predicted, is_turn = self._scale_motion(reported), abs(reported.yaw) > MIN_TURN_RADIANS
        self._turn_count += is_turn
        is_check_due = is_turn and (
            self._turn_count <= INITIAL_TURN_CHECKS or self._turn_count % TURN_CHECK_INTERVAL == 0
        )
        if self.odometry_scale == 1 and not (is_check_due or self.always_correct):
            return reported
        std = _compute_odometry_std(reported)
        measured, error = refine_motion(previous, current, predicted, std)
        self.alignment_count += 1
        if error > MAX_ALIGNMENT_ERROR:
            self.alignment_failure_count += 1
            return predicted
        if is_turn:
            self._scale_numerator += measured.yaw * reported.yaw
            self._scale_denominator += reported.yaw**2
        return measured if self.always_correct or self.odometry_scale != 1 else reported


def _compute_odometry_std(motion: Pose) -> Pose:
    distance = math.hypot(motion.x, motion.y)
    return Pose(
        ODOMETRY_BASE_STD.x + ODOMETRY_RELATIVE_STD.x * distance,
        ODOMETRY_BASE_STD.y + ODOMETRY_RELATIVE_STD.y * distance,
        ODOMETRY_BASE_STD.yaw + ODOMETRY_RELATIVE_STD.yaw * abs(motion.yaw),
    )
