"""Finds a lost robot on a map that is set aside, from the temporary map that it builds."""

import math

from eqa_core.motion import TURN_ANGLE_RADIANS, Pose
from eqa_perception.mapping.localization.map_matching import MapMatch, MapMatcher
from eqa_perception.mapping.localization.map_tracker import MapTracker, TrackingInput
from eqa_perception.mapping.localization.surfel_map import SurfelMap

MIN_SCORE = 5.0
# A few views of a corner fit many rooms, and leave little that could contradict the match.
MIN_EARLY_SCORE = 8.0
EARLY_KEYFRAME_COUNT = 11
MIN_SCORE_MARGIN = 4.5  # over the next best placement
MIN_CONSTRAINED_METRES = 1.5
MAX_CONFLICT_FRACTION = 0.2  # of the matched metres
# A match with a high score may have more conflict, from furniture that has moved.
HIGH_SCORE = 10.0
MAX_HIGH_SCORE_CONFLICT_FRACTION = 0.35
MIN_EXTERNAL_SCORE = 1.5  # a single placement is far less likely to fit by chance
# (keyframe count up to which it applies, keyframes between searches)
SEARCH_INTERVALS = (20, 2), (80, 5), (math.inf, 15)
SURVEY_TURN_RADIANS = math.radians(320)
MAX_SURVEY_KEYFRAMES = 20  # ends a turn that is blocked


class Relocalizer:
    def __init__(self, surfel_map: SurfelMap, external_origin: Pose | None) -> None:
        """The arguments are those of the reference map's MapTracker."""
        self.surfel_map, self.external_origin = surfel_map, external_origin
        self.surfel_count = len(surfel_map.surfels)
        self._can_match = self.surfel_count > 0  # false too while the sensors give no range
        self.restart_search()

    def restart_search(self) -> None:
        """Begin with a new temporary map."""
        self._keyframe_count, self._turned_radians = 0, 0.0
        self._pose: Pose | None = None

    def count_survey_turns(self) -> int:
        """Return the left turns that remain until the robot has looked in every direction."""
        if not self._can_match or self._keyframe_count > MAX_SURVEY_KEYFRAMES:
            return 0
        return max(math.ceil((SURVEY_TURN_RADIANS - self._turned_radians) / TURN_ANGLE_RADIANS), 0)

    def describe_search(self) -> str:
        """Return the state of the search, for diagnostics."""
        if not self._can_match:
            return "lost: relocalisation needs depth, a laser scan or map -> odom"
        return f"lost: no match with the earlier map after {self._keyframe_count} keyframes"

    def locate_robot(self, temporary: MapTracker, frame: TrackingInput) -> MapTracker | None:
        """Return the reference map's tracker at `frame`, the last keyframe of `temporary`.

        Return None while no placement is both good and unambiguous.
        """
        pose, local = temporary.pose_tracker.pose, temporary.scans.surfel_map
        self._turned_radians += self._pose.relative_pose_to(pose).yaw if self._pose else 0
        self._pose, self._keyframe_count = pose, self._keyframe_count + 1
        has_range = frame.measurement.measured_depth is not None or len(frame.scan.rays) > 0
        self._can_match = self.surfel_count > 0 and has_range
        if self.external_origin and frame.external_pose:
            expected = self.external_origin.compose(frame.external_pose)
            if not self._can_match or _is_plausible(
                MapMatcher(self.surfel_map, local, pose).refine_match(expected), MIN_EXTERNAL_SCORE
            ):
                return self._create_tracker(temporary, expected, self.external_origin)
        interval = next(step for limit, step in SEARCH_INTERVALS if self._keyframe_count <= limit)
        if (self._keyframe_count - 1) % interval:
            return None
        if not (matches := MapMatcher(self.surfel_map, local, pose).find_matches()):
            return None
        best, is_early = matches[0], self._keyframe_count <= EARLY_KEYFRAME_COUNT
        rival_score = matches[1].score if len(matches) > 1 else -math.inf
        min_score = max(MIN_EARLY_SCORE if is_early else MIN_SCORE, rival_score + MIN_SCORE_MARGIN)
        if _is_plausible(best, min_score) and best.constrained_length > MIN_CONSTRAINED_METRES:
            # A localiser that is running has another frame than the stored one.
            origin = None if frame.external_pose else self.external_origin
            return self._create_tracker(temporary, best.pose, origin)
        return None

    def _create_tracker(
        self, temporary: MapTracker, pose: Pose, external_origin: Pose | None
    ) -> MapTracker:
        tracker = MapTracker(self.surfel_map, external_origin)
        tracker.continue_tracking(temporary, pose)
        return tracker


def _is_plausible(match: MapMatch, min_score: float) -> bool:
    fraction = (
        MAX_HIGH_SCORE_CONFLICT_FRACTION if match.score > HIGH_SCORE else MAX_CONFLICT_FRACTION
    )
    return match.score >= min_score and match.conflict_length < fraction * match.matched_length
