"""The camera's pose on one map, from odometry, images, scans and any external localiser."""

import math
from collections import deque
from typing import NamedTuple

from eqa_core.motion import ORIGIN, Pose
from eqa_perception.mapping.localization.deformation import MapDeformation
from eqa_perception.mapping.localization.range_scan import RangeScan
from eqa_perception.mapping.localization.scan_tracker import ScanTracker
from eqa_perception.mapping.localization.surfel_map import ScanFit, SurfelMap, exceeds_conflict
from eqa_perception.mapping.measurement import FrameMeasurement
from eqa_perception.mapping.pose_tracking import PoseTracker
from eqa_perception.mapping.visual_odometry import Keyframe
from eqa_perception.mapping.wall_heading import WallHeadingFilter

# An external pose is always followed within the first limits. Within the second it is followed
# unless the scan contradicts it. Each is (metres, radians) from the tracked pose.
SMALL_JUMP = 0.25, 0.1
MODERATE_JUMP = 1.0, 0.35
# A keyframe is suspect if its conflicting metres exceed both a length, and a multiple of its
# matched metres. The limits are lower if its image does not align with the last one.
SUSPECT_CONFLICT = 2.5, 0.7
MISALIGNED_SUSPECT_CONFLICT = 1.0, 0.3
LOST_SUSPECT_COUNT = 3
MAX_SUSPECT_COUNT = 5
LOST_CONFLICT = 5.0, 0.6  # of the suspect keyframes together
MIN_CONFIRMING_METRES = 2.0
MAX_CONFIRMING_CONFLICT_FRACTION = 0.25
SUSTAINED_KEYFRAME_COUNT = 10
SUSTAINED_CONFLICT = 25.0, 0.7


class TrackingInput(NamedTuple):
    """A keyframe. Poses are the camera's."""

    odometry: Pose | None
    external_pose: Pose | None  # in the frame of AMCL or slam_toolbox
    images: Keyframe
    scan: RangeScan
    measurement: FrameMeasurement


class MapTracker:
    def __init__(self, surfel_map: SurfelMap | None = None, external_origin: Pose | None = None):
        """`external_origin` is the external localiser's frame, in the frame of `surfel_map`."""
        self.pose_tracker, self.scans = PoseTracker(), ScanTracker(surfel_map)
        self.external_origin = external_origin
        self.is_external = False  # whether the last keyframe had an external pose
        self.is_lost = False
        self._walls, self._has_keyframe = WallHeadingFilter(), False
        self._suspect_fits: list[ScanFit] = []
        self._recent_fits: deque[ScanFit] = deque(maxlen=SUSTAINED_KEYFRAME_COUNT)

    @property
    def is_suspect(self) -> bool:
        """Whether the last keyframes contradict the map, so that they must not be added yet."""
        return bool(self._suspect_fits)

    def continue_tracking(self, other: "MapTracker", pose: Pose) -> None:
        """Continue from the last keyframe of `other`, which is at `pose` on this map."""
        self.pose_tracker, self._has_keyframe = other.pose_tracker, True
        self.pose_tracker.pose, self.is_external = pose, other.is_external

    def track_keyframe(self, frame: TrackingInput) -> Pose:
        """Return the map-frame pose of `frame`, and update `is_suspect` and `is_lost`."""
        tracker, measurement = self.pose_tracker, frame.measurement
        previous, failure_count = tracker.pose, tracker.alignment_failure_count
        tracker.always_correct = bool(measurement.depth_noise)  # real depth implies real wheels
        self.scans.is_correcting |= tracker.always_correct
        pose = tracker.track_keyframe(frame.images, frame.odometry)
        is_aligned = tracker.alignment_failure_count == failure_count
        self.is_external = frame.external_pose is not None
        if not self._has_keyframe and frame.external_pose:
            pose, self.external_origin = frame.external_pose, ORIGIN
        elif frame.external_pose:
            pose = self._follow_external_pose(frame.external_pose, frame.scan, pose, is_aligned)
        else:
            if measurement.depth_noise:
                pose = tracker.correct_heading(
                    self._walls.compute_correction(pose.yaw, measurement)
                )
            if self._has_keyframe and len(frame.scan.surfels):
                pose = self.scans.track_scan(frame.scan, previous, pose)
        tracker.pose, self._has_keyframe = pose, True
        self._check_fit(self.scans.measure_fit(frame.scan, pose), is_aligned)
        return pose

    def close_loop(self) -> MapDeformation | None:
        """As in ScanTracker. A map in an external localiser's own frame is left to it."""
        if self.is_external and self.external_origin == ORIGIN:
            return None
        if deformation := self.scans.close_loop():
            self.pose_tracker.pose = deformation.deform_latest_pose(self.pose_tracker.pose)
            self._walls = WallHeadingFilter()
            self.external_origin = None if self.is_external else self.external_origin
            self._recent_fits.clear()
        return deformation

    def _follow_external_pose(
        self, external_pose: Pose, scan: RangeScan, tracked: Pose, is_aligned: bool
    ) -> Pose:
        """Follow a jump that corrects the robot's pose. Any other has moved the external frame."""
        if self.external_origin:
            target = self.external_origin.compose(external_pose)
            jump = tracked.relative_pose_to(target)
            if _is_within(jump, SMALL_JUMP):
                return target
            target_score, tracked_score = (
                fit.matched - fit.conflicting
                for fit in (self.scans.measure_fit(scan, pose) for pose in (target, tracked))
            )
            is_plausible = target_score > 0 or not is_aligned or _is_within(jump, MODERATE_JUMP)
            if is_plausible and target_score >= tracked_score:
                return target
        self.external_origin = tracked.compose(external_pose.relative_pose_to(ORIGIN))
        return tracked

    def _check_fit(self, fit: ScanFit, is_aligned: bool) -> None:
        suspects = self._suspect_fits
        is_confirming = fit.matched > max(
            MIN_CONFIRMING_METRES, fit.conflicting / MAX_CONFIRMING_CONFLICT_FRACTION
        )
        limits = SUSPECT_CONFLICT if is_aligned else MISALIGNED_SUSPECT_CONFLICT
        if is_confirming or len(suspects) >= MAX_SUSPECT_COUNT:
            suspects.clear()
        elif suspects or exceeds_conflict([fit], limits):
            suspects.append(fit)
        self._recent_fits.append(fit)
        self.is_lost = exceeds_conflict(self._recent_fits, SUSTAINED_CONFLICT) or (
            len(suspects) >= LOST_SUSPECT_COUNT and exceeds_conflict(suspects, LOST_CONFLICT)
        )


def _is_within(motion: Pose, limits: tuple[float, float]) -> bool:
    return math.hypot(motion.x, motion.y) < limits[0] and abs(motion.yaw) < limits[1]
