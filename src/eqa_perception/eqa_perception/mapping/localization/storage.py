"""Converts a localisation map to and from the named arrays of a map file."""

from collections.abc import Mapping

import numpy as np

from eqa_core import EqaError
from eqa_core.motion import Pose
from eqa_perception.mapping.grid import FINE_CELL_METRES, FINE_CELLS_PER_COARSE
from eqa_perception.mapping.localization.range_scan import (
    BAND,
    BAND_COUNT,
    COLOR,
    NODE,
    NORMAL_X,
    PRECISION,
)
from eqa_perception.mapping.localization.surfel_map import NEVER_FREE, NO_MATCH, SurfelMap

# By name; None is any size. `surfels` lack the NODE column, and are relative to `origin`.
ARRAY_SHAPES = {
    "surfels": (None, NODE),
    "free_bands": (None, None),  # a bit per height band
    "origin": (2,),
    "external_origin": (None, 3),  # one row or none
}


def to_localization_arrays(
    surfel_map: SurfelMap, external_origin: Pose | None
) -> dict[str, np.ndarray]:
    """Return new arrays, whose size depends on the mapped area alone."""
    surfels, grid = surfel_map.surfels[:, :NODE], surfel_map.grid
    surfels[:, :NORMAL_X] -= grid.origin
    is_free = (grid["free_since"] != NEVER_FREE).view(np.uint8)
    return {
        "surfels": surfels.astype(np.float32),
        "free_bands": np.bitwise_or.reduce([is_free[..., k] << k for k in range(BAND_COUNT)]),
        "origin": np.array(grid.origin),
        "external_origin": np.array([external_origin] if external_origin else []).reshape(-1, 3),
    }


def from_localization_arrays(arrays: Mapping[str, np.ndarray]) -> tuple[SurfelMap, Pose | None]:
    """Invert `to_localization_arrays`, or raise EqaError. No arrays give an empty map."""
    surfel_map = SurfelMap()
    if not arrays:
        return surfel_map, None
    _check_arrays(arrays)
    bits = arrays["free_bands"].astype(np.uint8)[..., None] >> np.arange(BAND_COUNT, dtype=np.uint8)
    rows, columns = (size // FINE_CELLS_PER_COARSE for size in bits.shape[:2])
    x, y = arrays["origin"].astype(float).tolist()
    layers = {
        "free_since": np.where(bits & 1, np.uint16(0), np.uint16(NEVER_FREE)),
        "heads": np.full((rows, columns, BAND_COUNT), NO_MATCH, np.int32),
    }
    surfel_map.grid.restore_layers((x, y), layers)
    surfels = np.pad(arrays["surfels"].astype(float), ((0, 0), (0, 1)))
    surfels[:, :NORMAL_X] += x, y
    surfel_map.replace_surfels(surfels)
    origins = arrays["external_origin"].astype(float).tolist()
    return surfel_map, Pose(*origins[0]) if origins else None


def _check_arrays(arrays: Mapping[str, np.ndarray]) -> None:
    for name, shape in ARRAY_SHAPES.items():
        if (array := arrays.get(name)) is None:
            raise EqaError(f"The map lacks the localisation array {name}.")
        if array.ndim != len(shape) or any(
            expected not in (None, size) for size, expected in zip(array.shape, shape, strict=True)
        ):
            raise EqaError(f"The localisation array {name} has the unexpected shape {array.shape}.")
        if not np.isfinite(array).all():
            raise EqaError(f"The localisation array {name} holds NaN or infinity.")
    surfels, side = arrays["surfels"].astype(float), max(arrays["free_bands"].shape)
    is_valid = np.isin(surfels[:, BAND], range(BAND_COUNT)) & (surfels[:, PRECISION] > 0)
    is_valid &= np.abs(np.hypot(*surfels[:, NORMAL_X:BAND].T) - 1) < 0.01
    is_valid &= (np.abs(surfels[:, :NORMAL_X]) < 2 * side * FINE_CELL_METRES).all(axis=1)
    is_valid &= (surfels[:, COLOR : COLOR + 3] >= 0).all(axis=1)
    if not is_valid.all():
        raise EqaError(
            f"Row {is_valid.argmin()} of the localisation array surfels is out of range."
        )
