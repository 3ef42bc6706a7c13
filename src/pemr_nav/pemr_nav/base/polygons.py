"""The text form of the parameter start_exclusions: `x,y x,y x,y; x,y ...`, in metres."""

from collections.abc import Iterable

import numpy as np

from eqa_core import EqaError

MAX_COORDINATE_METRES = 10.0  # the collision monitor's grid ends here


def parse_polygons(text: str) -> list[np.ndarray]:
    """Return the (N, 2) corners of each polygon in `text`. Raise EqaError if one is malformed."""
    polygons = []
    for item in filter(str.strip, text.split(";")):
        try:
            corners = np.array([corner.split(",") for corner in item.split()], float)
        except ValueError:
            corners = np.zeros((0, 0))
        if corners.shape[1] != 2 or not (np.abs(corners) <= MAX_COORDINATE_METRES).all():
            raise EqaError(
                f"The parameter start_exclusions has the polygon {item.strip()!r}; expected "
                f"corners as `x,y x,y x,y`, within {MAX_COORDINATE_METRES:g} m of the start."
            )
        polygons.append(corners)
    return polygons


def format_polygons(polygons: Iterable[np.ndarray]) -> str:
    """Invert `parse_polygons`, to the millimetre."""
    return "; ".join(" ".join(f"{x:.3f},{y:.3f}" for x, y in corners) for corners in polygons)
