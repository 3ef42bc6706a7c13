"""The path estimator: where paths to the target cross unseen space, from the partial map."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from eqa_perception.inference import CompiledNetwork, load_compiled_network
from eqa_perception.mapping.grid import LayeredGrid
from pemr_nav.search.map_features import (
    FEATURE_STRIDE,
    WINDOW_CELLS,
    WINDOW_MARGIN_CELLS,
    CellFractions,
    extract_features,
    list_windows,
)

NETWORK_NAME = "path_estimator"


class PathEstimate(NamedTuple):
    """Coarse (H, W) layers. An object's mass is its room's area over the room's object count."""

    objects: np.ndarray  # object mass per square metre: 1 on average in a room, 0 outside
    density: np.ndarray  # the target's relative density, by the cell's room type
    # The unseen target mass, in square metres, whose shortest path from known floor crosses here.
    paths: np.ndarray
    opacity: np.ndarray  # the probability that the cell blocks the view


class PathEstimator:
    def __init__(self, predict: CompiledNetwork) -> None:
        """`predict` is PathEstimatorNetwork.forward on arrays, with a batch of one."""
        self._predict = predict

    def estimate_paths(
        self, grid: LayeredGrid, fractions: CellFractions, density: np.ndarray
    ) -> PathEstimate:
        """Return the estimate over all of `grid`, for the (ROOMS,) `TargetModel.density`."""
        layers = np.zeros((len(PathEstimate._fields), *grid.shape), np.float32)
        windows = list_windows(fractions)
        for window in windows:
            features = extract_features(grid, fractions, window)
            output = self._predict(features[None], density[None].astype(np.float32))[0]
            output = output.repeat(FEATURE_STRIDE, 1).repeat(FEATURE_STRIDE, 2)
            targets, sources = [], []
            for start, first_start, size in zip(window, windows[0], grid.shape, strict=True):
                # A later window overwrites the margin of the one before it.
                low = max(start + WINDOW_MARGIN_CELLS * (start > first_start), 0)
                high = max(min(start + WINDOW_CELLS, size), low)
                targets.append(slice(low, high))
                sources.append(slice(low - start, high - start))
            layers[:, targets[0], targets[1]] = output[:, sources[0], sources[1]]
        return PathEstimate(*layers)


def load_path_estimator(weights: Path | None, device: str) -> PathEstimator:
    """Return the estimator in the directory `weights` (None: the shipped one), on `device`."""
    builder = "pemr_nav.search.path_estimator_network:build_path_estimator"
    return PathEstimator(load_compiled_network(builder, weights, NETWORK_NAME, device))
