"""What the searches that inspect objects share: close views, and pending embeddings."""

from typing import NamedTuple

import numpy as np

from eqa_core.labels import OBJECTS
from eqa_core.motion import Action, Pose
from eqa_perception.mapping import object_map
from eqa_perception.mapping.features import FIRST_OBJECT_CLASS
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.object_classifier import MIN_CANDIDATE_PROBABILITY
from pemr_nav.search.belief import TargetModel
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.explorer import Explorer
from pemr_nav.search.lattice_planner import ShortestPathTree
from pemr_nav.search.viewpoints import InspectionTarget, plan_inspection

PRIORITY_UTILITY = 1e5  # exceeds the utility of any exploration
SAME_OBJECT_DISTANCE_METRES = 0.45  # an object's estimated centre moves as views are added
WAITING_ACTIONS = Action.LEFT, Action.RIGHT  # a navigator has no action that does nothing
MIN_REMOVED_CLASS_PROBABILITY = 0.4  # at which a removed object may have been moved elsewhere
RANGE_PER_HEIGHT_OFFSET = 1.8  # keeps an object's centre in the vertical field of view
MIN_RANGE_INTERVAL_METRES = 0.4
OBJECT_MARGIN_METRES = 0.15  # obstacles this near to an object are not treated as occluders


class Inspection(NamedTuple):
    """A completed close view of an object, in the map frame."""

    object_position: np.ndarray  # (2,)
    pose: Pose


class InspectingSearch(Explorer):
    """A search for objects of the classes `labels`."""

    def __init__(
        self,
        map_builder: MapBuilder,
        target_model: TargetModel,
        config: SearchConfig,
        labels: tuple[str, ...],
    ) -> None:
        super().__init__(map_builder, target_model, config)
        self._recognizer = map_builder.recognizer
        self._is_named_class = np.isin(OBJECTS, labels)
        self._start_time = self.semantic_map.time
        self._inspections: list[Inspection] = []
        self._refuted_index: int | None = None  # a doubted object that an inspection did not show
        self._has_moved = self._is_waiting = self._has_reset_coverage = False

    def plan_actions(
        self, pose: Pose, current_plan: list[Action], elapsed_actions: int
    ) -> list[Action]:
        """As in Explorer, but the robot does not stop while an embedding is pending."""
        if self._is_waiting and not self._has_moved:
            elapsed_actions = 0  # the map may still answer a follow-up from here
        self._reset_coverage_after_removal()
        actions = super().plan_actions(pose, current_plan, elapsed_actions)
        if (index := self._refuted_index) is not None:
            self._refuted_index = None
            self.semantic_map.remove_objects(np.array([index]))
            return self.plan_actions(pose, [], 1)
        self._has_moved |= bool(actions)
        self._is_waiting = not actions and bool(self._recognizer and self._recognizer.is_pending)
        return list(WAITING_ACTIONS) if self._is_waiting else actions

    def is_doubted(self, index: int) -> bool:
        """Return whether the mapped object at `index` must be seen again before it is used."""
        return bool(self.semantic_map.objects.history[index, object_map.IS_DOUBTED])

    def list_inspection_poses(self, index: int) -> list[Pose]:
        """Return the map-frame poses from which the object at `index` has been inspected."""
        position = self.semantic_map.objects.centres[index, :2]
        return [
            inspection.pose
            for inspection in self._inspections
            if np.linalg.norm(inspection.object_position - position) < SAME_OBJECT_DISTANCE_METRES
        ]

    def plan_close_view(self, paths: ShortestPathTree, index: int) -> tuple[float, list[Action]]:
        """Return the cost and actions of the cheapest view of the object at `index`."""
        occupancy, target = self.semantic_map.occupancy, self.make_inspection_target(index)
        visited = np.zeros((0, 2))
        return plan_inspection(paths, occupancy, target, visited, self.map_builder.camera_height)

    def make_inspection_target(self, index: int, tolerance: float = 0.0) -> InspectionTarget:
        """Return how to view the object at `index`. `tolerance` metres widen the range."""
        objects = self.semantic_map.objects
        means = objects.rows[index] / objects.rows[index, object_map.WEIGHT]
        x, y, z = objects.centres[index].tolist()
        length, _, height = np.exp(means[object_map.LOG_SIZE : object_map.MOMENTS]).tolist()
        min_range, max_range = _compute_viewing_range(
            length, height, abs(z - self.map_builder.camera_height)
        )
        direction = means[object_map.VIEW_DIRECTION : object_map.TRUNCATION]
        direction = (direction / (np.linalg.norm(direction) + 1e-6)).tolist()
        x, y, _ = self.to_grid_frame(Pose(x, y, 0.0))
        radius = length / 2 + OBJECT_MARGIN_METRES
        return InspectionTarget(
            x, y, z, radius, min_range - tolerance, max_range + tolerance, *direction
        )

    def _handle_removal(self) -> None:
        """Called once, when an object of the classes `labels` is found to be gone."""

    def _reset_coverage_after_removal(self) -> None:
        """An object that is gone may now be in a part of the house that was searched earlier.

        Other remembered objects of its class may be duplicates of it, and are doubted.
        """
        removed = self.semantic_map.removed_rows
        if not self._has_reset_coverage and any(
            removed[:, FIRST_OBJECT_CLASS : object_map.COLOR] @ self._is_named_class
            > MIN_REMOVED_CLASS_PROBABILITY * removed[:, object_map.WEIGHT]
        ):
            self._has_reset_coverage, self.complete = True, False
            self._handle_removal()
            self.semantic_map.rooms.expire_coverage(self._start_time)
            self._reset_occlusions()
            objects = self.semantic_map.objects
            classes = objects.rows[:, FIRST_OBJECT_CLASS : object_map.COLOR] @ self._is_named_class
            is_similar = classes > MIN_CANDIDATE_PROBABILITY * objects.rows[:, object_map.WEIGHT]
            is_remembered = objects.history[:, object_map.IS_REMEMBERED] > 0
            objects.history[is_remembered & is_similar, object_map.IS_DOUBTED] = 1


def _compute_viewing_range(
    length: float, height: float, height_offset: float
) -> tuple[float, float]:
    """Return the interval of distances, in metres, at which an object is classified reliably."""
    min_range = max(height_offset * RANGE_PER_HEIGHT_OFFSET, 0.45 + 0.4 * length)
    max_range = float(np.clip(0.8 + 2.5 * max(length, height), 1.2, 1.7 + 0.3 * length))
    return min_range, max(max_range, min_range + MIN_RANGE_INTERVAL_METRES)
