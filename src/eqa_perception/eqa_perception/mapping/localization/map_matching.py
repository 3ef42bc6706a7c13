"""Registers a local map on a larger one: correlative search, then ICP and a score of agreement."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from eqa_core.labels import STRUCTURE_CLASSES
from eqa_core.motion import ORIGIN, Pose
from eqa_perception.mapping.localization.range_scan import (
    BAND,
    COLOR,
    LABEL,
    LENGTH,
    NO_LABEL,
    NODE,
    NORMAL_X,
    NORMAL_Y,
    PRECISION,
    transform_surfels,
)
from eqa_perception.mapping.localization.surfel_map import IN_FREE_SPACE, NEVER_FREE, SurfelMap

QUERY_RADIUS_METRES = 7.0  # around the robot; drift distorts a larger map
MIN_QUERY_SURFEL_COUNT = 20
MAX_ALIGNED_SURFEL_COUNT = 250
RASTER_CELL_METRES = 0.16
HIGH_BANDS = 2, 3
DIRECTION_BIN_COUNT = 360
DIRECTION_BLUR_BINS = 3.0
YAW_CANDIDATE_COUNT = 8
MIN_YAW_SEPARATION_BINS = 8
PEAKS_PER_YAW = 10
TOLERANCE_WINDOW = np.ones((3, 3), np.uint8)
PEAK_WINDOW = np.ones((5, 5), np.uint8)
REFINED_CANDIDATE_COUNT = 24
CANDIDATE_INFORMATION = np.diag(np.array([0.2, 0.2, 0.05]) ** -2)
# Two placements of the robot that differ by less than this are the same.
DISTINCT_METRES = 0.4
DISTINCT_RADIANS = math.radians(12)
# The score per metre of surfel. The sum is scaled to metres in plan view, so that a camera that
# sees one height band scores as one that sees four.
MATCH_SCORE = 0.6
MATCH_STD_METRES = 0.04
CONFLICT_SCORE = -1.5
SAME_OBJECT_SCORE = 1.5
OBJECT_MISMATCH_SCORE = -0.5  # an object on one map, and the building on the other
SAME_COLOR_SCORE = 0.4
OTHER_COLOR_SCORE = -0.6  # mild, because lamps and daylight shade a room differently
PLAN_CELL_METRES = 0.24
COLOR_OFFSET_LEVELS = 15  # limits the log ratio of dark colours
CHROMA_TOLERANCE = 0.09  # of log ratios between channels
BRIGHTNESS_TOLERANCE = 0.5  # of log intensity
MAX_WHITE_BALANCE_CHANGE = 0.25  # log ratio
MAX_EXPOSURE_CHANGE = 1.2


class MapMatch(NamedTuple):
    pose: Pose  # of the robot, on the reference map
    score: float  # metres in plan view, weighted by their agreement
    matched_length: float  # metres
    conflict_length: float  # metres of either map that lie in the other's free space
    constrained_length: float  # matched metres that face the least constrained direction
    node: int  # the median of the matched reference surfels


class SearchWindow(NamedTuple):
    """Limits a search to poses near the robot's pose on the local map."""

    metres: float
    radians: float
    max_node: int  # reference surfels of this node and later ones are ignored


class MapMatcher:
    """Places a robot on `reference`, given its `pose` on `local`."""

    def __init__(
        self, reference: SurfelMap, local: SurfelMap, pose: Pose, window: SearchWindow | None = None
    ) -> None:
        self._reference, self._local, self._pose, self._window = reference, local, pose, window
        self._max_node = window.max_node if window else NEVER_FREE
        query = transform_surfels(local.surfels, pose.relative_pose_to(ORIGIN))
        self._query = query[np.hypot(*query[:, :NORMAL_X].T) < QUERY_RADIUS_METRES]
        surfels = reference.surfels
        if window:
            distances = np.hypot(*(surfels[:, :NORMAL_X] - pose[:2]).T)
            surfels = surfels[distances < QUERY_RADIUS_METRES + window.metres]
        self._surfels = surfels[surfels[:, NODE] < self._max_node]

    def find_matches(self) -> list[MapMatch]:
        """Return distinct placements, best first."""
        if min(len(self._query), len(self._surfels)) < MIN_QUERY_SURFEL_COUNT:
            return []
        candidates = sorted(self._correlate_maps(), reverse=True)[:REFINED_CANDIDATE_COUNT]
        return select_distinct_matches([self.refine_match(pose) for _, pose in candidates])

    def refine_match(self, pose: Pose) -> MapMatch:
        """Return the placement that ICP reaches from `pose`."""
        sample = self._query[:: len(self._query) // MAX_ALIGNED_SURFEL_COUNT + 1].copy()
        for _ in range(2):
            pose, _ = self._reference.align_surfels(
                sample, pose, CANDIDATE_INFORMATION, self._max_node
            )
        return self.score_pose(pose)

    def score_pose(self, pose: Pose) -> MapMatch:
        """Return the agreement of the two maps with the robot at `pose` on the reference."""
        query = transform_surfels(self._query, pose)
        matches = self._reference.match_surfels(query, self._max_node)
        nearby = self._surfels[np.hypot(*(self._surfels[:, :2] - pose[:2]).T) < QUERY_RADIUS_METRES]
        to_local = self._pose.compose(pose.relative_pose_to(ORIGIN))
        is_missing = self._local.match_surfels(transform_surfels(nearby, to_local)) == IN_FREE_SPACE
        conflict = query[:, LENGTH] @ (matches == IN_FREE_SPACE) + nearby[:, LENGTH] @ is_missing
        new, old = query[matches >= 0], self._reference.index.surfels[matches[matches >= 0]]
        if not len(new):
            return MapMatch(pose, CONFLICT_SCORE * conflict, 0.0, conflict, 0.0, 0)
        normals, lengths = old[:, NORMAL_X:BAND], new[:, LENGTH]
        residuals = ((new[:, :NORMAL_X] - old[:, :NORMAL_X]) * normals).sum(axis=1)
        variances = MATCH_STD_METRES**2 + 1 / new[:, PRECISION] + 1 / old[:, PRECISION]
        scores = MATCH_SCORE * (2 * np.exp(-(residuals**2) / variances / 2) - 1)
        scores += _score_appearance(new, old)
        cells = (old[:, :NORMAL_X] / PLAN_CELL_METRES).round() @ (1, 1j)
        scale = min(len(np.unique(cells)) * PLAN_CELL_METRES / lengths.sum(), 1)
        return MapMatch(
            pose,
            float(scale * (scores @ lengths + CONFLICT_SCORE * conflict)),
            float(lengths.sum()),
            float(conflict),
            float(np.linalg.eigvalsh(normals.T * lengths @ normals)[0]),
            int(np.median(old[:, NODE])),
        )

    def _correlate_maps(self) -> Iterator[tuple[float, Pose]]:
        """Yield the peaks of the correlation over position, for each candidate yaw."""
        padding = np.hypot(*self._query[:, :NORMAL_X].T).max() + RASTER_CELL_METRES
        corner, images = _rasterize_surfels(self._surfels, padding)
        images = [
            cv2.GaussianBlur(cv2.dilate(image, TOLERANCE_WINDOW), (3, 3), 0) for image in images
        ]
        for yaw in self._list_candidate_yaws():
            rotated = transform_surfels(self._query, Pose(0, 0, yaw))
            query_corner, templates = _rasterize_surfels(rotated, 0)
            low, high = (
                cv2.matchTemplate(image, template, cv2.TM_CCORR)
                for image, template in zip(images, templates, strict=True)
            )
            scores = cv2.add(low, high)
            rows, columns = np.nonzero((scores >= cv2.dilate(scores, PEAK_WINDOW)) & (scores > 1))
            peaks = scores[rows, columns]
            positions = (
                np.column_stack([columns, rows]) * RASTER_CELL_METRES + corner - query_corner
            )
            if self._window:
                peaks *= np.hypot(*(positions - self._pose[:2]).T) < self._window.metres
            for peak in np.argsort(-peaks)[: min(PEAKS_PER_YAW, np.count_nonzero(peaks))]:
                x, y = positions[peak].tolist()
                yield float(peaks[peak]), Pose(x, y, yaw)

    def _list_candidate_yaws(self) -> list[float]:
        """Return the rotations that best align the two maps' histograms of normal directions."""
        reference, query = (
            np.fft.rfft(np.sqrt(_count_directions(surfels)))
            for surfels in (self._surfels, self._query)
        )
        scores = np.fft.irfft(reference * query.conj())
        yaws: list[float] = []
        angles = np.arange(DIRECTION_BIN_COUNT) * math.tau / DIRECTION_BIN_COUNT
        if self._window:
            scores[np.cos(angles - self._pose.yaw) < math.cos(self._window.radians)] = 0
        while len(yaws) < YAW_CANDIDATE_COUNT and scores[best := scores.argmax()] > 0:
            yaws.append(math.remainder(angles[best], math.tau))
            offsets = np.arange(-MIN_YAW_SEPARATION_BINS, MIN_YAW_SEPARATION_BINS + 1)
            scores[(best + offsets) % DIRECTION_BIN_COUNT] = 0
        return yaws


def select_distinct_matches(matches: Sequence[MapMatch]) -> list[MapMatch]:
    """Return `matches` by descending score, without those that repeat a better one's pose."""
    distinct: list[MapMatch] = []
    for match in sorted(matches, key=lambda match: -match.score):
        if all(are_poses_distinct(match.pose, better.pose) for better in distinct):
            distinct.append(match)
    return distinct


def are_poses_distinct(first: Pose, second: Pose) -> bool:
    """Return whether two poses differ by DISTINCT_METRES or DISTINCT_RADIANS."""
    x, y, yaw = first.relative_pose_to(second)
    return math.hypot(x, y) > DISTINCT_METRES or abs(yaw) > DISTINCT_RADIANS


def _score_appearance(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """Return the (N,) agreement of class and colour, after a common change of exposure and tint."""
    is_seen = (new[:, LABEL] != NO_LABEL) & (old[:, LABEL] != NO_LABEL)
    if not is_seen.any():
        return np.zeros(len(new))
    is_object, was_object = (each[:, LABEL] >= len(STRUCTURE_CLASSES) for each in (new, old))
    scores = SAME_OBJECT_SCORE * (is_object & (new[:, LABEL] == old[:, LABEL]))
    scores += OBJECT_MISMATCH_SCORE * (is_object != was_object)
    colors = (surfels[:, COLOR : COLOR + 3] + COLOR_OFFSET_LEVELS for surfels in (new, old))
    ratios = np.log(np.divide(*colors))
    brightness = ratios.mean(axis=1)
    chroma = ratios - brightness[:, None]
    brightness -= np.median(brightness[is_seen]).clip(-MAX_EXPOSURE_CHANGE, MAX_EXPOSURE_CHANGE)
    tint = np.median(chroma[is_seen], axis=0)
    chroma -= tint.clip(-MAX_WHITE_BALANCE_CHANGE, MAX_WHITE_BALANCE_CHANGE)
    errors = (chroma**2).sum(axis=1) / CHROMA_TOLERANCE**2 + (
        brightness / BRIGHTNESS_TOLERANCE
    ) ** 2
    scores += OTHER_COLOR_SCORE + (SAME_COLOR_SCORE - OTHER_COLOR_SCORE) * np.exp(-errors / 2)
    return scores * is_seen


def _count_directions(surfels: np.ndarray) -> np.ndarray:
    angles = np.arctan2(surfels[:, NORMAL_Y], surfels[:, NORMAL_X])
    counts = np.histogram(angles, DIRECTION_BIN_COUNT, (-math.pi, math.pi))[0]
    blurred = cv2.GaussianBlur(np.tile(counts, 3)[None].astype(float), (0, 1), DIRECTION_BLUR_BINS)
    return blurred[0, DIRECTION_BIN_COUNT:-DIRECTION_BIN_COUNT]


def _rasterize_surfels(surfels: np.ndarray, padding: float) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the corner, and a low and a high image with channels for normals along ±x and ±y."""
    corner = surfels[:, :NORMAL_X].min(axis=0) - padding
    columns, rows = ((surfels[:, :NORMAL_X] - corner) / RASTER_CELL_METRES).round().astype(int).T
    margin = math.ceil(padding / RASTER_CELL_METRES) + 1
    images = np.zeros((2, rows.max() + margin, columns.max() + margin, 4), np.float32)
    normals = surfels[:, NORMAL_X:BAND].astype(np.float32)
    layers = np.isin(surfels[:, BAND], HIGH_BANDS).astype(int)
    np.add.at(images, (layers, rows, columns), np.hstack([normals, -normals]).clip(min=0) / 2)
    images /= np.linalg.norm(images, axis=-1, keepdims=True).clip(min=1)
    return corner, list(images)
