"""Lists a map's objects for a user, each with a thumbnail from its best keyframe."""

import math

import numpy as np

from eqa_core.image_encoding import to_jpeg_uri
from eqa_core.labels import COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.motion import ORIGIN, Pose
from eqa_core.scene_graph import SceneGraph
from eqa_perception.mapping.map_builder import MapBuilder

MAX_THUMBNAIL_SIZE_PIXELS = (96, 96)
THUMBNAIL_MARGIN_FRACTION = 0.15  # of the box's longer side, on each side
MIN_THUMBNAIL_SIDE_FRACTION = 0.2  # of the keyframe's height


def list_known_objects(builder: MapBuilder) -> list[dict[str, object]]:
    """Return the probable objects by room and label, with positions in the odometry frame."""
    if not builder.semantic_map.poses:
        return []
    graph = builder.build_scene_graph()
    map_origin = builder.odometry.compose(builder.pose.relative_pose_to(ORIGIN))
    entries = [
        _describe_object(builder, graph, index, map_origin)
        for index in graph.list_probable_objects()
    ]
    return sorted(entries, key=lambda entry: (entry["room"], entry["label"]))


def _describe_object(
    builder: MapBuilder, graph: SceneGraph, index: int, map_origin: Pose
) -> dict[str, object]:
    objects = graph.objects
    position = map_origin.transform_points(objects.positions[index].astype(float))
    probability = objects.classes[index].max() * objects.distinct_probabilities[index]
    image = None
    if keyframe := builder.keyframes.get(int(objects.keyframe_indices[index, 0])):
        boxes = graph.detections.boxes
        pixels = _crop_square(keyframe.rgb, boxes[index, 0]) if len(boxes) else keyframe.rgb
        image = to_jpeg_uri(pixels, MAX_THUMBNAIL_SIZE_PIXELS)
    return {
        "label": OBJECTS[objects.classes[index].argmax()],
        "color": COLOR_NAMES[objects.colors[index].argmax()],
        "room": ROOMS[objects.room_types[index].argmax()],
        "position": position.round(2).tolist(),
        "probability": round(float(probability), 2),
        "image": image,
    }


def _crop_square(rgb: np.ndarray, box: np.ndarray) -> np.ndarray:
    """`box` is left, top, right and bottom, as fractions of the image."""
    height, width = rgb.shape[:2]
    corners = box.reshape(2, 2) * (width, height)
    side = np.ptp(corners, axis=0).max() * (1 + 2 * THUMBNAIL_MARGIN_FRACTION)
    side = min(math.ceil(max(side, MIN_THUMBNAIL_SIDE_FRACTION * height)), width, height)
    left, top = (corners.mean(axis=0) - side / 2).clip(0, (width - side, height - side)).astype(int)
    return rgb[top : top + side, left : left + side]
