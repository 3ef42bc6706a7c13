"""Decides which map a keyframe belongs to: the lasting one, or a temporary one while lost."""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from eqa_core.motion import ORIGIN, Pose
from eqa_core.prior_map import PriorMap
from eqa_core.results import View
from eqa_core.robot import RobotConfig
from eqa_perception.mapping.localization.map_tracker import MapTracker, TrackingInput
from eqa_perception.mapping.localization.occupancy_seeding import seed_occupancy
from eqa_perception.mapping.localization.relocalization import Relocalizer
from eqa_perception.mapping.localization.storage import (
    from_localization_arrays,
    to_localization_arrays,
)
from eqa_perception.mapping.map_state import MapState
from eqa_perception.mapping.measurement import FrameMeasurement
from eqa_perception.mapping.object_map import VIEW_KEYFRAME
from eqa_perception.mapping.semantic_map import SemanticMap

KEYFRAME_PRUNE_INTERVAL = 600  # keyframes; pruning retains only each object's best
MAX_TRANSFERRED_KEYFRAMES = 32  # from a temporary map, once the robot is relocalised
MIN_REFERENCE_SURFEL_COUNT = 150  # a smaller map is discarded when lost, unless it is persistent
SUSPECT_TURN_COUNT = 3  # gives one more keyframe


class TrackedKeyframe(NamedTuple):
    view: View
    tracking: TrackingInput
    pose: Pose  # of the camera, in the map frame
    time: float  # of the map


class ReferenceMap(NamedTuple):
    """A map on which the robot's pose is unknown."""

    state: MapState
    relocalizer: Relocalizer


class LocalizedMap:
    """A keyframe's `view` has the images to store, its laser scan and its camera offset."""

    def __init__(self, robot: RobotConfig, with_occupancy: bool) -> None:
        self._robot, self._with_occupancy = robot, with_occupancy
        self.is_persistent = False  # if true, no other map ever replaces this one
        self.reference: ReferenceMap | None = None
        self._start_map()

    def _start_map(self) -> None:
        self.semantic_map = SemanticMap(self._robot, self._with_occupancy)
        self.keyframes: dict[int, View] = {}  # by index into `semantic_map.poses`
        self.tracker = MapTracker()
        self.withheld: list[TrackedKeyframe] = []  # while they contradict the map
        self._transferable: deque[TrackedKeyframe] = deque(maxlen=MAX_TRANSFERRED_KEYFRAMES)
        self._seed_source: tuple[PriorMap, Pose, SemanticMap] | None = None

    def set_reference(self, state: MapState) -> None:
        """Start a temporary map, and search for the robot on `state`."""
        relocalizer = Relocalizer(*from_localization_arrays(state.localization))
        self.reference = ReferenceMap(state, relocalizer)
        self._start_map()

    def declare_lost(self) -> None:
        """Start a temporary map. There is at most one reference: the persistent or larger map."""
        count = len(self.tracker.scans.surfel_map.surfels)
        if self.reference:
            self.reference.relocalizer.restart_search()
            is_retained = not self.is_persistent and count > self.reference.relocalizer.surfel_count
        else:
            is_retained = self.is_persistent or count >= MIN_REFERENCE_SURFEL_COUNT
        if is_retained:
            self.set_reference(self.export_current_state())
        else:
            self._start_map()

    def export_current_state(self) -> MapState:
        """Return the current map, temporary or not. `semantic_map` and `keyframes` are shared."""
        arrays = to_localization_arrays(self.tracker.scans.surfel_map, self.tracker.external_origin)
        return MapState(self.semantic_map, self.keyframes, arrays)

    def replace_state(self, state: MapState) -> None:
        """Continue with a renumbered copy of the current map."""
        self.semantic_map, self.keyframes = state.semantic_map, state.keyframes
        self.tracker.scans.fix_map()

    def count_turns(self) -> int:
        """Return the left turns that would help to localise the robot; 0 if there are none."""
        if self.withheld:
            return SUSPECT_TURN_COUNT
        return self.reference.relocalizer.count_survey_turns() if self.reference else 0

    def describe_status(self) -> str:
        """Return the localisation status, for diagnostics."""
        if self.reference:
            return self.reference.relocalizer.describe_search()
        if self.withheld:
            return "uncertain: the latest views contradict the map"
        return "tracking map -> odom" if self.tracker.is_external else "tracking"

    def track_keyframe(self, view: View, frame: TrackingInput, can_be_lost: bool) -> None:
        """Estimate the keyframe's pose and integrate it. `semantic_map` may become another map.

        With `can_be_lost`, a keyframe that contradicts the map is withheld until later ones show
        whether the robot was displaced.
        """
        tracker = self.tracker
        pose = tracker.track_keyframe(frame)
        pending = [*self.withheld, TrackedKeyframe(view, frame, pose, self.semantic_map.time)]
        if can_be_lost and tracker.is_lost:
            self.declare_lost()
            for keyframe in pending:
                self.track_keyframe(keyframe.view, keyframe.tracking, False)
            return
        if can_be_lost and tracker.is_suspect:
            self.withheld = pending
            self.semantic_map.grid.expand_around(pose.x, pose.y)
            return
        self.withheld = []
        for keyframe in pending:
            self._integrate_tracked_keyframe(keyframe)
        if self.reference and (found := self.reference.relocalizer.locate_robot(tracker, frame)):
            self._activate_reference(self.reference.state, found, pose)
        elif deformation := tracker.close_loop():
            deformation.deform_semantic_map(self.semantic_map)
            poses = self.semantic_map.poses
            self.keyframes = {k: replace(old, pose=poses[k]) for k, old in self.keyframes.items()}
            self._transferable.clear()

    def integrate_keyframe(self, view: View, measurement: FrameMeasurement, pose: Pose) -> None:
        """Add a keyframe to the semantic map alone, at the camera's map-frame `pose`."""
        semantic_map = self.semantic_map
        self.keyframes[len(semantic_map.poses)] = View(
            view.rgb, pose, view.depth, view.camera_height, view.validity_mask
        )
        semantic_map.integrate_frame(pose, measurement)
        if view.scan and self._with_occupancy:
            semantic_map.occupancy.integrate_scan(to_body_pose(pose, view.camera_offset), view.scan)
        if len(semantic_map.poses) % KEYFRAME_PRUNE_INTERVAL == 0:
            best = semantic_map.objects.best_views[:, 0, VIEW_KEYFRAME]
            retained = {*best.tolist(), len(semantic_map.poses) - 1}
            self.keyframes = {key: old for key, old in self.keyframes.items() if key in retained}

    def apply_prior_map(self, prior: PriorMap) -> None:
        """Seed the occupancy from `prior`, unless it and its position on the map are unchanged."""
        tracker, origin = self.tracker, self.tracker.external_origin
        if not (origin and tracker.is_external and self._with_occupancy):
            return
        if (source := (prior, origin, self.semantic_map)) != self._seed_source:
            self._seed_source, corner = source, origin.compose(prior.origin)
            seed_occupancy(self.semantic_map.grid, prior, corner, tracker.pose_tracker.pose)

    def _integrate_tracked_keyframe(self, keyframe: TrackedKeyframe) -> None:
        self.integrate_keyframe(keyframe.view, keyframe.tracking.measurement, keyframe.pose)
        self.tracker.scans.integrate_scan(keyframe.tracking.scan, keyframe.pose)
        if self.reference:
            self._transferable.append(keyframe)

    def _activate_reference(self, state: MapState, tracker: MapTracker, pose: Pose) -> None:
        """Continue on `state` with the latest keyframes. `pose` is on the temporary map."""
        transform = tracker.pose_tracker.pose.compose(pose.relative_pose_to(ORIGIN))
        semantic_map, start_time = state.semantic_map, state.semantic_map.time
        self.semantic_map, self.keyframes = semantic_map, state.keyframes
        self.reference, self.tracker = None, tracker
        semantic_map.route_start = len(semantic_map.poses)
        semantic_map.begin_question(math.inf)  # enables change detection for every object
        while self._transferable:
            keyframe = self._transferable.popleft()
            semantic_map.time = start_time + keyframe.time
            self._integrate_tracked_keyframe(
                keyframe._replace(pose=transform.compose(keyframe.pose))
            )


def to_body_pose(camera_pose: Pose, offset: Pose) -> Pose:
    """Return the pose of the body whose camera is at `offset` in it."""
    return camera_pose.compose(offset.relative_pose_to(ORIGIN)) if any(offset) else camera_pose
