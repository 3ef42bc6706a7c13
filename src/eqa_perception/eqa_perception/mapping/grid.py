"""Growable 2D grids at two resolutions, indexed [row = y, column = x]."""

import math
from collections.abc import Mapping

import numpy as np

from eqa_core import EqaError
from eqa_core.motion import Pose

FINE_CELL_METRES = 0.08  # occupancy layers
FINE_CELLS_PER_COARSE = 3
COARSE_CELL_METRES = FINE_CELL_METRES * FINE_CELLS_PER_COARSE  # room and search layers
MAX_RANGE_METRES = 7.0  # nothing farther from the camera is mapped
GROWTH_MARGIN_CELLS = 12  # extra coarse cells per reallocation
MAX_SIDE_METRES = 100.0
# Keeps the robot's step lattice off the cell boundaries, where rounding would select the cell.
ORIGIN_OFFSET_METRES = 0.0137, 0.0291


class LayeredGrid:
    """Named layers over one rectangle, with the corner of cell [0, 0] at `origin`."""

    def __init__(self) -> None:
        self.origin = 0.0, 0.0
        self.shape = 0, 0  # in coarse cells
        self.layers: dict[str, np.ndarray] = {}
        self._layer_specs: dict[str, tuple[int, float]] = {}  # scale and fill value

    def add_layer(
        self, name: str, fine: bool, dtype: type, depth: tuple[int, ...] = (), fill_value: float = 0
    ) -> None:
        """Add a fine or coarse layer with the trailing shape `depth`, before any expansion."""
        self._layer_specs[name] = FINE_CELLS_PER_COARSE if fine else 1, fill_value
        self.layers[name] = np.full((0, 0, *depth), fill_value, dtype)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.layers[name]

    def expand_around(self, x: float, y: float) -> None:
        """Grow every layer to cover MAX_RANGE_METRES around (x, y), in the map frame."""
        if not self.shape[0]:
            self.origin = x - ORIGIN_OFFSET_METRES[0], y - ORIGIN_OFFSET_METRES[1]
        radius_cells, pads = MAX_RANGE_METRES / COARSE_CELL_METRES + 3, []
        for position, start, size in zip((y, x), self.origin[::-1], self.shape, strict=True):
            index = (position - start) / COARSE_CELL_METRES
            deficits = radius_cells - index, index + radius_cells - size
            margin = GROWTH_MARGIN_CELLS if size else 0
            pads.append([math.ceil(deficit) + margin if deficit > 0 else 0 for deficit in deficits])
        if not any(map(any, pads)):
            return
        rows, columns = (size + sum(pad) for size, pad in zip(self.shape, pads, strict=True))
        border = MAX_RANGE_METRES + GROWTH_MARGIN_CELLS * COARSE_CELL_METRES
        if max(rows, columns) * COARSE_CELL_METRES > MAX_SIDE_METRES + 2 * border:
            raise EqaError(
                f"The position ({x:.1f}, {y:.1f}) would make the map over "
                f"{MAX_SIDE_METRES:.0f} m across. Check the odometry, and reset the map."
            )
        for name, old in self.layers.items():
            scale, fill_value = self._layer_specs[name]
            new = np.full((rows * scale, columns * scale, *old.shape[2:]), fill_value, old.dtype)
            new[pads[0][0] * scale :, pads[1][0] * scale :][: len(old), : old.shape[1]] = old
            self.layers[name] = new
        self.shape = rows, columns
        self.origin = (
            self.origin[0] - pads[1][0] * COARSE_CELL_METRES,
            self.origin[1] - pads[0][0] * COARSE_CELL_METRES,
        )

    def restore_layers(self, origin: tuple[float, float], layers: Mapping[str, np.ndarray]) -> None:
        """Replace the contents by copies of `layers`. A layer that it lacks has its fill value."""
        name = next(name for name in layers if name in self.layers)
        rows, columns = (size // self._layer_specs[name][0] for size in layers[name].shape[:2])
        self.origin, self.shape = origin, (rows, columns)
        for name, old in self.layers.items():
            scale, fill_value = self._layer_specs[name]
            shape = rows * scale, columns * scale, *old.shape[2:]
            new = layers[name] if name in layers else np.full(shape, fill_value, old.dtype)
            if new.shape != shape:
                raise EqaError(f"The layer {name} has the shape {new.shape}; expected {shape}.")
            self.layers[name] = new.astype(old.dtype, order="C")

    def to_grid_frame(self, pose: Pose) -> Pose:
        """Return a map-frame `pose` relative to `origin`."""
        return Pose(pose.x - self.origin[0], pose.y - self.origin[1], float(pose.yaw))

    def to_cell_indices(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coarse rows and columns of (N, 2 or more) `points`, clipped to the grid."""
        columns, rows = ((points[:, :2] - self.origin) / COARSE_CELL_METRES).astype(int).T
        return rows.clip(1, self.shape[0] - 2), columns.clip(1, self.shape[1] - 2)

    def compute_cell_centres(self) -> np.ndarray:
        """Return the (rows, columns, 2) map-frame positions of the coarse cells, in metres."""
        return (
            np.indices(self.shape)[::-1].transpose(1, 2, 0) + 0.5
        ) * COARSE_CELL_METRES + self.origin
