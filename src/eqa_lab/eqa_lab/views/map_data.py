"""Converts a map to the JSON values that map_view.js draws. Positions are in the odometry frame."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from eqa_core.image_encoding import to_data_uri
from eqa_core.labels import COLORS
from eqa_core.motion import Pose
from eqa_core.results import Answer

# Unknown, free and occupied cells.
CELL_COLORS = np.array([(232, 234, 238), (255, 255, 255), (122, 130, 145)], np.uint8)
POSITION_DECIMALS = 2


def serialize_grid(cells: np.ndarray, resolution: float, origin: Pose) -> dict[str, Any]:
    """Return the occupancy grid of a MapSnapshot as an image with +y up, and its size in metres."""
    image = Image.fromarray(CELL_COLORS[np.sign(cells[::-1]) + 1])
    return {
        "image": to_data_uri(image, "png"),
        "width": image.width * resolution,
        "height": image.height * resolution,
        "origin": list(map(float, origin)),
    }


def serialize_marker(name: str, position: Sequence[float], color: str | None) -> dict[str, Any]:
    """Return the marker of an object, or of a room if `color` is None."""
    fill = color and f"rgb{COLORS[color]}"
    return {"name": name, "position": serialize_route([position])[0], "fill": fill}


def serialize_route(points: Iterable[Sequence[float]]) -> list[list[float]]:
    """Return the x and y of each pose or position in `points`."""
    return [[round(float(value), POSITION_DECIMALS) for value in point[:2]] for point in points]


def serialize_targets(answer: Answer) -> list[list[float]]:
    """Return the position of the answer's target, or else of each object in its evidence."""
    if answer.target_pose:
        return serialize_route([answer.target_pose.position])
    return serialize_route(item.position for item in answer.evidence if item.position)
