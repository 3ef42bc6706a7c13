"""The belief over the target's position, on the coarse grid."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from eqa_core.labels import OBJECTS, ROOMS
from eqa_core.question import Question
from eqa_perception.mapping.grid import COARSE_CELL_METRES, MAX_RANGE_METRES, LayeredGrid
from eqa_perception.mapping.object_classifier import ClassPriors
from pemr_nav.search.map_features import FEATURE_STRIDE, MIN_OPAQUE_FRACTION, CellFractions
from pemr_nav.search.path_estimator import PathEstimate

# Weights are target densities relative to the mean of a house.
NEAR_FURNITURE_WEIGHT = 2.2
OPEN_FLOOR_WEIGHT = 0.05
OTHER_ROOM_WEIGHT = 0.015  # relative to a room type that the question names
ROOM_AREA_FRACTIONS = np.array([9, 20, 8, 6, 4, 7, 13, 25, 8]) / 100  # of a house, by ROOMS
ROOM_TYPE_PSEUDOCOUNT = 0.002
ROOM_TYPE_WINDOW_CELLS = 7
UNKNOWN_OPACITY = 0.35  # without a path estimator
# The probability that an unknown cell stops a ray. The opacities along a ray are correlated, and
# the mass already allows for being outside the house, so opacity has a small weight.
BASE_ATTENUATION = 0.03
ATTENUATION_PER_OPACITY = 0.15

BASE_DETECTION_RANGE_METRES = 1.2
DETECTION_RANGE_PER_SIZE = 7
MIN_DETECTION_RANGE_METRES = 2
MAX_DETECTION_RANGE_METRES = 6.0
OPEN_VOCABULARY_RANGE_METRES = 2.5  # for a target with no class prior
HARD_TARGET_FRACTION = 0.15  # of targets, which are partly hidden or unusual for their class
HARD_TARGET_RANGE_FRACTION = 0.45  # of the detection range, for those
OFF_LEVEL_HEIGHT_METRES = 0.55  # from the camera height
OFF_LEVEL_BLIND_RANGE_METRES = 1.2

RAY_SAMPLE_COUNT = int(MAX_RANGE_METRES / COARSE_CELL_METRES) - 2
RAY_RANGES_METRES = (np.arange(RAY_SAMPLE_COUNT) + 1.0) * COARSE_CELL_METRES
DIRECTION_COUNT = 12  # per full turn, in `view_steps`
NO_VIEW_STEP = 255
CELL_AREA_SQUARE_METRES = np.float32(COARSE_CELL_METRES**2)


class TargetModel(NamedTuple):
    """The target's room prior and detection model."""

    density: np.ndarray  # (ROOMS,) relative to the mean of a house
    detection_range: float  # metres at which a typical target is detected half of the time
    off_level: bool  # too low or too high to be in the field of view at close range

    @classmethod
    def from_question(
        cls, question: Question, priors: ClassPriors, camera_height: float
    ) -> "TargetModel":
        """Return the model of `question.target`. A room in the question replaces its prior."""
        if question.name:
            density = compute_room_density([question.room] if question.room else ROOMS)
            return cls(density, OPEN_VOCABULARY_RANGE_METRES, False)
        label, labels = OBJECTS.index(question.target), np.isin(OBJECTS, question.subject.labels)
        density = priors.density[labels].mean(axis=0)
        density = compute_room_density([question.room]) if question.room else density
        off_level = abs(priors.height[label] - camera_height) > OFF_LEVEL_HEIGHT_METRES
        return cls(density, estimate_detection_range(priors.size[label]), off_level)

    def compute_detection_probability(self, ranges: np.ndarray) -> np.ndarray:
        """Return the probability of detecting the target at each of `ranges`, in metres."""
        powers = np.square(np.square(ranges / np.float32(self.detection_range)))
        hard = HARD_TARGET_FRACTION / (1 + powers / HARD_TARGET_RANGE_FRACTION**4)
        return (1 - HARD_TARGET_FRACTION) / (1 + powers) + hard

    def compute_searched_layer(self, grid: LayeredGrid) -> np.ndarray:
        """Return the probability that the target would have been detected in each coarse cell."""
        return self.compute_detection_probability(grid["min_range"][..., int(self.off_level)])


def estimate_detection_range(size: float) -> float:
    """Return the detection range in metres, for a `ClassPriors.size` in metres."""
    metres = BASE_DETECTION_RANGE_METRES + DETECTION_RANGE_PER_SIZE * size
    return float(np.clip(metres, MIN_DETECTION_RANGE_METRES, MAX_DETECTION_RANGE_METRES))


def compute_room_density(room_types: Sequence[str]) -> np.ndarray:
    """Return the (ROOMS,) relative density of a target that lies in one of `room_types`."""
    density = np.where(np.isin(ROOMS, room_types), 1, OTHER_ROOM_WEIGHT)
    return density / (density @ ROOM_AREA_FRACTIONS)


class TargetBelief(NamedTuple):
    """Coarse (H, W) layers, and the camera's detection model."""

    mass: np.ndarray  # the prior, in square metres of an average house
    # Metres of path in the cell's unseen part, times the mass that the paths lead to.
    path_mass: np.ndarray
    searched: np.ndarray  # probability that a target in the cell would have been detected
    unknown: np.ndarray  # fraction of the cell that no ray has traversed
    opaque: np.ndarray  # bool
    transmittance: np.ndarray  # probability that a ray passes the cell, unless it is opaque
    # (H, W, DIRECTION_COUNT) uint8: the ray sample of the nearest view in each direction that was
    # expected to show the cell, or NO_VIEW_STEP. Repeating that view has no gain.
    view_steps: np.ndarray
    detection_probabilities: np.ndarray  # at each of RAY_RANGES_METRES
    horizontal_fov: float = math.radians(75)  # radians within which objects are detected

    def compute_searched_mass(self) -> float:
        """Return the prior mass that has been searched, in square metres."""
        return float(np.vdot(self.mass, self.searched))

    def restrict_to(self, mask: np.ndarray) -> "TargetBelief":
        """Return the belief with no mass outside the (H, W) bool `mask`."""
        return self._replace(mass=self.mass * mask, path_mass=self.path_mass * mask)

    def to_area(self, fractions: np.ndarray) -> "TargetBelief":
        """Return a belief whose mass is (H, W) `fractions` of the cells' area, for any target."""
        mass = np.asarray(fractions, np.float32) * CELL_AREA_SQUARE_METRES
        return self._replace(mass=mass, path_mass=np.zeros_like(mass))


class ViewHistory:
    """Owns `TargetBelief.view_steps` for one search, while the grid grows."""

    def __init__(self) -> None:
        self._steps, self._origin = np.zeros((0, 0, DIRECTION_COUNT), np.uint8), np.zeros(2)

    def get_steps(self, grid: LayeredGrid) -> np.ndarray:
        """Return the layer, aligned with `grid`. Callers update it in place."""
        if self._steps.shape[:2] != grid.shape:
            old = self._steps
            self._steps = np.full((*grid.shape, DIRECTION_COUNT), NO_VIEW_STEP, np.uint8)
            if old.size:
                column, row = np.rint((self._origin - grid.origin) / COARSE_CELL_METRES).astype(int)
                self._steps[row : row + old.shape[0], column : column + old.shape[1]] = old
            self._origin = np.array(grid.origin)
        return self._steps


def estimate_from_geometry(
    grid: LayeredGrid, fractions: CellFractions, density: np.ndarray
) -> PathEstimate:
    """Return an estimate without a network: no paths, and room types only where observed."""
    weights = np.column_stack([density, np.ones(len(ROOMS))]).astype(np.float32)
    window = ROOM_TYPE_WINDOW_CELLS, ROOM_TYPE_WINDOW_CELLS
    sums = cv2.boxFilter(grid["room_types"] @ weights, -1, window, normalize=False)
    sums += ROOM_TYPE_PSEUDOCOUNT
    return PathEstimate(
        _compute_geometric_objects(fractions),
        sums[..., 0] / sums[..., 1],
        np.zeros(grid.shape, np.float32),
        np.full(grid.shape, UNKNOWN_OPACITY, np.float32),
    )


def compute_target_belief(
    grid: LayeredGrid,
    fractions: CellFractions,
    estimate: PathEstimate,
    target: TargetModel,
    view_history: ViewHistory,
    min_geometric_fraction: float,
) -> TargetBelief:
    """Return the belief given the current map.

    A cell has at least `min_geometric_fraction` of the objects that `estimate_from_geometry` gives
    it, so that a wrong prediction cannot hide it from the search.
    """
    min_objects = np.float32(min_geometric_fraction) * _compute_geometric_objects(fractions)
    areas = grid["visibility"] * CELL_AREA_SQUARE_METRES
    path_lengths = areas * fractions.unknown / np.float32(FEATURE_STRIDE * COARSE_CELL_METRES)
    in_view = (RAY_RANGES_METRES > OFF_LEVEL_BLIND_RANGE_METRES) | (not target.off_level)
    return TargetBelief(
        np.maximum(estimate.objects, min_objects) * estimate.density * areas,
        estimate.paths * path_lengths,
        target.compute_searched_layer(grid),
        fractions.unknown,
        fractions.tall > MIN_OPAQUE_FRACTION,
        1 - fractions.unknown * (BASE_ATTENUATION + ATTENUATION_PER_OPACITY * estimate.opacity),
        view_history.get_steps(grid),
        target.compute_detection_probability(RAY_RANGES_METRES) * in_view,
    )


def _compute_geometric_objects(fractions: CellFractions) -> np.ndarray:
    near_furniture = cv2.dilate(fractions.occupied, np.ones((3, 3), np.uint8)) > 0
    weights = np.where(
        near_furniture, np.float32(NEAR_FURNITURE_WEIGHT), np.float32(OPEN_FLOOR_WEIGHT)
    )
    return fractions.unknown + (1 - fractions.unknown) * weights
