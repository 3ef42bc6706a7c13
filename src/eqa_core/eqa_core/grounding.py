"""What an answer rests on: the detections in a scene graph, or a search that made none."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from eqa_core.answer import Answer, Detection, TargetPose
from eqa_core.labels import OBJECTS
from eqa_core.motion import Pose
from eqa_core.results import Evidence
from eqa_core.scene_graph import NO_INDEX, SceneGraph

# A match that a crop has verified counts as detected from this probability, because the verifier
# is underconfident on unseen furniture. Chosen on validation houses.
VERIFIED_FOUND_PROBABILITY = 0.2
VERIFIED_COUNTED_PROBABILITY = 0.3  # a count or an existence question presupposes no object
NAMED_FOUND_PROBABILITY = 0.75  # a name competes with every unclassified object on the map
ABSENT_PRIOR = 0.1  # that a question is about an object which the house lacks
MISSED_DETECTION_PROBABILITY = 0.06  # that a search of the target's room does not detect it


def estimate_absence_probability(searched_fraction: float) -> float:
    """Return the probability that a house lacks an object which the search did not detect."""
    undetected = 1 - searched_fraction * (1 - MISSED_DETECTION_PROBABILITY)
    return ABSENT_PRIOR / (ABSENT_PRIOR + (1 - ABSENT_PRIOR) * undetected)


def attach_detections(
    answer: Answer, evidence: Evidence, indices: Iterable[int], target_name: str | None = None
) -> Answer:
    """Return `answer`, resting on the objects at `indices` of the evidence's scene graph.

    The first of them is the target, and is labelled `target_name` if that is given.
    """
    if (graph := evidence.scene_graph) is None:
        return answer
    detections = [_describe_object(graph, int(index), evidence.is_recording) for index in indices]
    if not detections:
        return answer
    target = detections[0] = detections[0]._replace(label=target_name or detections[0].label)
    view_pose = None if target.frame is None else evidence.views[target.frame].pose
    target_pose = TargetPose(target.position, view_pose) if target.position and view_pose else None
    return replace(answer, evidence=tuple(detections), target_pose=target_pose)


def transform_evidence(evidence: Evidence, origin: Pose) -> Evidence:
    """Return `evidence` in the frame in which its own frame has the pose `origin`."""
    views = tuple(
        replace(view, pose=view.pose and origin.compose(view.pose)) for view in evidence.views
    )
    if graph := evidence.scene_graph:
        objects = graph.objects._replace(positions=origin.transform_points(graph.objects.positions))
        rooms = graph.rooms._replace(positions=origin.transform_points(graph.rooms.positions))
        graph = replace(graph, objects=objects, rooms=rooms)
    return replace(evidence, views=views, scene_graph=graph)


def _describe_object(graph: SceneGraph, index: int, is_recording: bool) -> Detection:
    objects, detections = graph.objects, graph.detections
    x, y, z = objects.positions[index].tolist()
    detection = Detection(OBJECTS[objects.classes[index].argmax()], position=(x, y, z))
    if len(detections.ages) and not is_recording:
        detection = detection._replace(age=float(detections.ages[index]))
    for rank in np.flatnonzero(objects.keyframe_indices[index] != NO_INDEX)[:1]:
        box = tuple(detections.boxes[index, rank].tolist()) if len(detections.boxes) else None
        detection = detection._replace(frame=int(objects.keyframe_indices[index, rank]), box=box)
    return detection
