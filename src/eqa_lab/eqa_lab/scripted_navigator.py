"""Navigators for controls: a fixed action sequence, and a map of any control's route."""

from collections.abc import Iterable

import numpy as np

from eqa_core.camera import Camera
from eqa_core.motion import Action, Pose
from eqa_core.question import NavigationGoal, Question
from eqa_core.results import Decision, Evidence, Navigator, View
from eqa_core.scene_graph import SceneGraph
from eqa_perception.mapping.graph_matching import find_graph_matches
from eqa_perception.mapping.map_builder import MapBuilder
from pemr_nav.search.keyframes import select_evidence

MAX_FACED_SLOPE = 0.36  # 20°
MAX_FACED_RANGE_METRES = 3.5
MIN_FACED_FRACTION = 0.1  # of the best match's probability


class ScriptedNavigator(Navigator):
    """Replays `actions`, then stops."""

    def __init__(self, actions: Iterable[Action]) -> None:
        self._actions = iter(actions)

    def reset(self, question: NavigationGoal, camera_height: float = Camera.mount_height) -> None:
        return

    def decide(self, view: View, collided: bool) -> Decision:
        return Decision(next(self._actions, Action.STOP))


class MappedControl(Navigator):
    """Maps the route of `control`, so that its evidence is a scene graph. The map never steers."""

    def __init__(self, control: Navigator, map_builder: MapBuilder, faces_target: bool) -> None:
        """With `faces_target`, the route is known to end at the target, as the expert's does."""
        self._control, self._map_builder, self._faces_target = control, map_builder, faces_target

    def reset(self, question: NavigationGoal, camera_height: float = Camera.mount_height) -> None:
        self._question = question
        self._control.reset(question, camera_height)
        self._map_builder.clear_map()

    def decide(self, view: View, collided: bool) -> Decision:
        decision = self._control.decide(view, collided)
        self._map_builder.add_view(view, force_keyframe=decision.action == Action.STOP)
        return decision

    def get_evidence(self) -> Evidence | None:
        builder, question = self._map_builder, self._question
        if not isinstance(question, Question):
            return None
        graph = builder.build_scene_graph()
        target = _find_faced_match(graph, question, builder.pose) if self._faces_target else None
        return select_evidence(graph, builder.keyframes, question, target)


def _find_faced_match(graph: SceneGraph, question: Question, pose: Pose) -> int | None:
    """Return the most probable match that `pose` faces from nearby: a script ends at its target."""
    matches, probabilities = find_graph_matches(graph, question)
    ahead, left, _ = pose.inverse_transform_points(graph.objects.positions[matches]).T
    is_faced = (np.abs(left) < MAX_FACED_SLOPE * ahead) & (ahead < MAX_FACED_RANGE_METRES)
    faced = matches[is_faced & (probabilities > MIN_FACED_FRACTION * probabilities[:1].sum())]
    return int(faced[0]) if len(faced) else None
