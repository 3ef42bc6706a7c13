"""Bounds drift on one map: a Kalman filter of scan matches, and loop closure."""

import math
from collections import deque

import numpy as np

from eqa_core.motion import Pose, make_rotation_matrix
from eqa_perception.mapping.localization.deformation import MapDeformation
from eqa_perception.mapping.localization.map_matching import MapMatcher, SearchWindow
from eqa_perception.mapping.localization.pose_graph import PoseGraph
from eqa_perception.mapping.localization.range_scan import NODE, RangeScan
from eqa_perception.mapping.localization.surfel_map import (
    NEVER_FREE,
    ScanFit,
    SurfelMap,
    exceeds_conflict,
)

# The standard deviation of a keyframe's motion. Yaw includes the latency between sensors.
BASE_STD = Pose(0.003, 0.003, math.radians(1))
STD_PER_METRE = Pose(0.02, 0.01, 0.01)
STD_PER_RADIAN = Pose(0.01, 0.01, 0.02)
INITIAL_SCALE_STD = 0.03  # of forward motion
SCALE_DRIFT_STD = 0.0005  # per keyframe; slip depends on the floor
# Odometry that has never been this far from a scan match is taken to be exact.
MAX_EXACT_METRES = 0.04
MAX_EXACT_RADIANS = math.radians(0.75)
MAX_NODE_COUNT = 5000  # the map is then fixed, and a new graph begins
EDGE_STD = 0.01, math.radians(0.15)  # metres and radians, between consecutive keyframes
REVISIT_STD = 0.03, math.radians(0.5)
MIN_REVISIT_AGE_KEYFRAMES = 30
MIN_REVISIT_SURFEL_COUNT = 30
MAX_REVISIT_CONFLICT_FRACTION = 0.1
# A loop is searched for when recent scans conflict with the map.
LOCAL_MAP_KEYFRAMES = 14
MIN_LOOP_CONFLICT_METRES = 2.5
MIN_LOOP_CONFLICT_FRACTION = 0.06  # of the matched metres
LOOP_SEARCH_INTERVAL_KEYFRAMES = 5
MAX_LOOP_ERROR_METRES = 2.5
MAX_LOOP_ERROR_RADIANS = math.radians(20)
MIN_LOOP_SCORE = 4.0
MIN_LOOP_MARGIN = 4.0  # over every other placement, including the current one
MIN_LOOP_CONSTRAINED_METRES = 1.5


class ScanTracker:
    def __init__(self, surfel_map: SurfelMap | None = None) -> None:
        """All of `surfel_map` must belong to node 0."""
        self.surfel_map = surfel_map or SurfelMap()
        self.loop_count = 0
        self.is_correcting = surfel_map is not None
        self._graph, self._scale = PoseGraph(), 1.0
        self._covariance = np.diag([0, 0, 0, INITIAL_SCALE_STD**2])  # of x, y, yaw and scale
        self._recent: deque[tuple[RangeScan, ScanFit]] = deque(maxlen=LOCAL_MAP_KEYFRAMES)
        self._next_search_node = 0

    def track_scan(self, scan: RangeScan, previous: Pose, predicted: Pose) -> Pose:
        """Return the pose of `scan`, which odometry puts at `predicted` after `previous`."""
        motion = previous.relative_pose_to(predicted)
        prior = previous.compose(motion._replace(x=motion.x * self._scale))
        covariance = self._covariance = self._predict_covariance(previous, motion)
        information = np.linalg.inv(covariance[:3, :3])
        pose, total = self.surfel_map.align_surfels(scan.surfels, prior, information)
        innovation = np.subtract(pose, prior)
        self.is_correcting |= bool(
            math.hypot(*innovation[:2]) > MAX_EXACT_METRES or abs(innovation[2]) > MAX_EXACT_RADIANS
        )
        gain = covariance[:, :3] @ information
        covariance -= gain @ (covariance[:3, :3] - np.linalg.inv(total)) @ gain.T
        if not self.is_correcting:
            return predicted
        self._scale += float(gain[3] @ innovation)
        return pose

    def integrate_scan(self, scan: RangeScan, pose: Pose) -> None:
        """Add a node at the map-frame `pose`, and fuse its `scan`."""
        if len(self._graph.poses) >= MAX_NODE_COUNT:
            self.fix_map()
        graph, node = self._graph, len(self._graph.poses)
        fit, nodes = self.surfel_map.measure_fit(scan, pose)
        graph.poses.append(pose)
        graph.add_edge(node - 1, pose, *EDGE_STD)
        old_nodes = np.sort(nodes[nodes < max(node - MIN_REVISIT_AGE_KEYFRAMES, 1)])
        is_consistent = fit.conflicting < MAX_REVISIT_CONFLICT_FRACTION * fit.matched
        if is_consistent and len(old_nodes) >= max(MIN_REVISIT_SURFEL_COUNT, len(nodes) / 2):
            graph.add_edge(int(old_nodes[len(old_nodes) // 2]), pose, *REVISIT_STD)
        self.surfel_map.integrate_scan(scan, pose, node)
        self._recent.append((scan, fit))

    def measure_fit(self, scan: RangeScan, pose: Pose) -> ScanFit:
        """Return how `scan` fits the map at `pose`."""
        return self.surfel_map.measure_fit(scan, pose)[0]

    def close_loop(self) -> MapDeformation | None:
        """Deform the map if recent scans fit an older part of it elsewhere, and return how."""
        graph, node = self._graph, len(self._graph.poses) - 1
        fits = [fit for _, fit in self._recent]
        is_due = exceeds_conflict(fits, (MIN_LOOP_CONFLICT_METRES, MIN_LOOP_CONFLICT_FRACTION))
        if node < self._next_search_node or not is_due:
            return None
        self._next_search_node = node + LOOP_SEARCH_INTERVAL_KEYFRAMES
        local, pose = SurfelMap(), graph.poses[-1]
        for (scan, _), scan_pose in zip(
            self._recent, graph.poses[-len(self._recent) :], strict=True
        ):
            local.integrate_scan(scan, scan_pose, 0)
        max_node = max(node - MIN_REVISIT_AGE_KEYFRAMES, 1)
        window = SearchWindow(MAX_LOOP_ERROR_METRES, MAX_LOOP_ERROR_RADIANS, max_node)
        matcher = MapMatcher(self.surfel_map, local, pose, window)
        if not (matches := matcher.find_matches()):
            return None
        best, rivals = matches[0], [matcher.score_pose(pose), *matches[1:]]
        if (
            best.score < max(MIN_LOOP_SCORE, MIN_LOOP_MARGIN + max(each.score for each in rivals))
            or best.constrained_length < MIN_LOOP_CONSTRAINED_METRES
        ):
            return None
        graph.add_edge(best.node, best.pose, *EDGE_STD)
        deformation = MapDeformation(graph.optimize_poses(), self.surfel_map)
        deformation.deform_surfel_map(self.surfel_map)
        self._recent.clear()
        self.loop_count, self.is_correcting = self.loop_count + 1, True
        return deformation

    def fix_map(self) -> None:
        """Assign the whole map to node 0, so that loop closure no longer deforms it."""
        surfels, free_since = self.surfel_map.surfels, self.surfel_map.grid["free_since"]
        surfels[:, NODE], free_since[free_since != NEVER_FREE] = 0, 0
        self.surfel_map.replace_surfels(surfels)
        self._graph, self._next_search_node = PoseGraph(), 0
        self._recent.clear()

    def _predict_covariance(self, previous: Pose, motion: Pose) -> np.ndarray:
        rotation, jacobian = make_rotation_matrix(previous.yaw), np.eye(4)
        jacobian[:2, 2] = rotation[:2, :2] @ (-motion.y, motion.x)
        jacobian[:2, 3] = rotation[:2, 0] * motion.x
        stds = np.array([BASE_STD, STD_PER_METRE, STD_PER_RADIAN]).T @ (
            1,
            math.hypot(motion.x, motion.y),
            abs(motion.yaw),
        )
        covariance = jacobian @ self._covariance @ jacobian.T
        covariance[:3, :3] += rotation * stds**2 @ rotation.T
        covariance[3, 3] += SCALE_DRIFT_STD**2
        return covariance
