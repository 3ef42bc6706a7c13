"""The command "explore": a tour that maps every room, and checks objects that may have changed."""

import numpy as np

from eqa_core.answer import EXPLORED, UNKNOWN, Answer
from eqa_core.motion import Action, Pose
from eqa_core.question import TourQuestion
from eqa_core.scene_graph import SceneGraph
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.object_map import CHANGE_EVIDENCE
from eqa_perception.mapping.scene_graph import find_map_indices
from pemr_nav.search.belief import TargetBelief
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.coverage_search import CoverageSearch
from pemr_nav.search.lattice_planner import ShortestPathTree
from pemr_nav.search.viewpoints import ScoredPlan

ALL_OBJECTS = TourQuestion("explore", "count", ("count", ("things",)), None, None)
DETECTION_RANGE_METRES = 3.0  # at which small objects are classified; chosen on validation houses
MAX_TOUR_SECONDS = 6 * 3600  # an unfinished tour's older coverage is not continued


class HouseExploration(CoverageSearch):
    """Continues an unfinished tour, whatever `max_memory_age` is. Otherwise it starts a new one."""

    def __init__(self, map_builder: MapBuilder, config: SearchConfig) -> None:
        super().__init__(map_builder, ALL_OBJECTS, config)
        metres = min(self.target_model.detection_range, DETECTION_RANGE_METRES)
        self.target_model = self.target_model._replace(detection_range=metres)
        grid = self.semantic_map.grid
        grid["min_range"][:], grid["visibility"][:] = grid["tour_range"], 1
        self.semantic_map.rooms.expire_coverage(self.semantic_map.time - MAX_TOUR_SECONDS)

    def plan_actions(
        self, pose: Pose, current_plan: list[Action], elapsed_actions: int
    ) -> list[Action]:
        actions = super().plan_actions(pose, current_plan, elapsed_actions)
        self.semantic_map.is_explored |= not actions
        grid = self.semantic_map.grid
        grid["tour_range"][:] = grid["min_range"] if actions else np.inf
        return actions

    def propose_inspection(
        self, pose: Pose, paths: ShortestPathTree, belief: TargetBelief, is_last_horizon: bool
    ) -> ScoredPlan:
        plan = self._plan_object_inspection(pose, paths, is_last_horizon)
        return plan if plan.actions else self._plan_room_entry(paths, belief)

    def get_result(self, search_limit: str) -> Answer:
        """Return the outcome. `search_limit` says why the tour is incomplete, if it is."""
        graph = self.map_builder.build_scene_graph()
        cause = (
            f"Rooms on the map: {len(graph.rooms.areas)}. "
            f"Objects: {len(graph.list_probable_objects())}. {search_limit}"
        ).strip()
        if not self.complete:
            return Answer(UNKNOWN, 0.0, False, cause=f'{cause} Say "explore" to continue.')
        fraction = self.searched_fraction
        return Answer(EXPLORED, fraction, True, search_complete=fraction >= 1, cause=cause)

    def _update_candidates(self, graph: SceneGraph) -> None:
        """Inspect the listed objects that a view has contradicted. Age alone is no reason."""
        objects = self.semantic_map.objects
        indices = find_map_indices(self.semantic_map, graph)[graph.list_probable_objects()]
        candidates = [
            index
            for index in indices[objects.history[indices, CHANGE_EVIDENCE] > 0].tolist()
            if not self.list_inspection_poses(index)
        ]
        self._candidate_positions = objects.centres[np.array(candidates, int)]
