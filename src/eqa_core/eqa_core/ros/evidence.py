"""Convert an answerer's evidence to and from an eqa/answer_frames request."""

from array import array
from dataclasses import replace

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from eqa_core.camera import Camera
from eqa_core.errors import EqaError
from eqa_core.image_decoding import read_depth, read_rgb
from eqa_core.object_crop import ObjectCrop
from eqa_core.results import Evidence, View
from eqa_core.ros.geometry import to_pose_message
from eqa_core.ros.images import to_depth_message, to_rgb_message
from eqa_core.scene_graph import NO_INDEX, SceneGraph
from eqa_core.sensor_messages import from_pose_message
from eqa_interfaces.msg import ObjectCrop as ObjectCropMessage
from eqa_interfaces.msg import SceneGraph as SceneGraphMessage
from eqa_interfaces.srv import AnswerFrames

MAX_CAMERA_HEIGHT_METRES = 3


def to_evidence_request(question: str, evidence: Evidence, header: Header) -> AnswerFrames.Request:
    """Return the request. Depth is omitted beside a scene graph, which already reflects it."""
    views, graph = evidence.views, evidence.scene_graph
    probabilities = evidence.match_probabilities
    return AnswerFrames.Request(
        question=question,
        frames=[to_rgb_message(view.rgb, header) for view in views],
        poses=[to_pose_message(view.pose, view.camera_height) for view in views if view.pose],
        depths=[
            Image() if view.depth is None else to_depth_message(view.depth, header)
            for view in (() if graph else views)
        ],
        searched=float(evidence.searched_fraction),
        scene_graph=[_to_graph_message(graph)] if graph else [],
        target=NO_INDEX if evidence.target is None else evidence.target,
        is_recording=evidence.is_recording,
        search_limit=evidence.search_limit,
        crops=[
            _to_crop_message(index, crop, header)
            for index, crops in evidence.crops.items()
            for crop in crops
        ],
        match_probabilities=[] if probabilities is None else probabilities.tolist(),
    )


def from_evidence_request(request: AnswerFrames.Request) -> Evidence:
    """Return the request's evidence. Raise EqaError, naming the field, if it is inconsistent."""
    if not 0 <= request.searched <= 1:
        raise EqaError(f"searched is {request.searched}; expected a fraction from 0 to 1.")
    views, graph = _read_views(request), None
    if request.scene_graph:
        graph = _from_graph_message(request.scene_graph[0], len(views))
    object_count = len(graph.objects.classes) if graph else 0
    if not NO_INDEX <= request.target < object_count:
        raise EqaError(
            f"target is {request.target}; expected -1, "
            f"or an index into the scene graph's {object_count} objects."
        )
    target = None if request.target == NO_INDEX else request.target
    probabilities = np.array(request.match_probabilities, np.float32)
    if len(probabilities) not in (0, object_count) or not np.all(abs(probabilities - 0.5) < 0.501):
        raise EqaError(
            f"match_probabilities must be empty, or {object_count} values from 0 to 1: "
            "one for each object of the scene graph."
        )
    crops: dict[int, list[ObjectCrop]] = {}
    for index, crop in enumerate(request.crops):
        if not (0 <= crop.object_index < object_count and NO_INDEX <= crop.frame < len(views)):
            raise EqaError(
                f"crops[{index}] refers to object {crop.object_index} of {object_count}, "
                f"and frame {crop.frame} of {len(views)}."
            )
        crops.setdefault(crop.object_index, []).append(_from_crop_message(crop))
    return Evidence(
        views,
        request.searched,
        graph,
        target,
        request.is_recording,
        request.search_limit,
        crops,
        probabilities if len(probabilities) else None,
    )


def _to_crop_message(object_index: int, crop: ObjectCrop, header: Header) -> ObjectCropMessage:
    return ObjectCropMessage(
        object_index=object_index,
        image=to_rgb_message(crop.rgb, header),
        frame=crop.keyframe,
        box=list(map(float, crop.box)),
        score=float(crop.score),
        embedding=[] if crop.embedding is None else crop.embedding.tolist(),
    )


def _from_crop_message(message: ObjectCropMessage) -> ObjectCrop:
    embedding = np.array(message.embedding, np.float32) if message.embedding else None
    box = tuple(message.box.tolist())
    return ObjectCrop(read_rgb(message.image), message.frame, box, message.score, embedding)


def _read_views(request: AnswerFrames.Request) -> tuple[View, ...]:
    count = len(request.frames)
    if not count:
        raise EqaError("The request has no frames. Send at least one.")
    if {len(request.poses), len(request.depths)} - {0, count}:
        raise EqaError(f"Send no poses or depths, or one for each of the {count} frames.")
    poses = [from_pose_message(pose) for pose in request.poses]
    heights = [pose.position.z or Camera.mount_height for pose in request.poses]
    for index, (pose, height) in enumerate(zip(poses, heights, strict=True)):
        if pose is None:
            raise EqaError(f"poses[{index}] holds NaN or a zero quaternion.")
        if not 0 < height < MAX_CAMERA_HEIGHT_METRES:
            raise EqaError(
                f"poses[{index}].position.z is {height} m; "
                f"expected a camera height between 0 and {MAX_CAMERA_HEIGHT_METRES} m."
            )
    depths = [read_depth(image) if image.height else None for image in request.depths]
    return tuple(
        replace(
            View.from_masked_image(read_rgb(frame)), pose=pose, depth=depth, camera_height=height
        )
        for frame, pose, depth, height in zip(
            request.frames,
            poses or [None] * count,
            depths or [None] * count,
            heights or [Camera.mount_height] * count,
            strict=True,
        )
    )


def _to_graph_message(graph: SceneGraph) -> SceneGraphMessage:
    fields = {
        key.replace(".", "_"): array(values.dtype.char, values.tobytes())
        for key, values in graph.to_arrays().items()
    }
    return SceneGraphMessage(**fields)


def _from_graph_message(message: SceneGraphMessage, keyframe_count: int) -> SceneGraph:
    arrays = {
        field.replace("_", ".", 1): np.asarray(getattr(message, field))
        for field in message.get_fields_and_field_types()
    }
    return SceneGraph.from_arrays(arrays, keyframe_count)
