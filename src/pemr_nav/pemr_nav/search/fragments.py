"""Candidate fragments through the belief, their features, and the choice among them."""

import math
from collections import deque
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit

from eqa_core.motion import Action, Pose
from eqa_perception.inference import CompiledNetwork, load_compiled_network
from eqa_perception.mapping.grid import COARSE_CELL_METRES
from pemr_nav.search.belief import TargetBelief
from pemr_nav.search.lattice_planner import ShortestPathTree
from pemr_nav.search.view_gain import FORWARD, compute_route_gains, trace_poses
from pemr_nav.search.viewpoints import NO_PLAN, ScoredPlan, UtilityConfig, Viewpoints

NETWORK_NAME = "recall_attention"
FRAGMENT_LENGTH = 4
CANDIDATE_COUNT = 10
RECALLED_FRAGMENT_COUNT = 4
CANDIDATE_FEATURE_COUNT = 12  # the first is the log utility
PAIR_FEATURE_COUNT = 9  # the first is 1 for an earlier fragment, and 0 for padding
LATEST_FRAGMENT_FEATURE = 1
SAME_PLAN_FEATURE = 4
MIN_CANDIDATE_DISTANCE_METRES = 1.0  # between viewpoints that turn the same way
MIN_UTILITY_FRACTION = 0.25  # of the best viewpoint's, for a candidate
NEIGHBOURHOOD_CELLS = 13  # the side of the square in which unsearched gain is summed: 3 m
MIN_DISTANT_GAIN_SQUARE_METRES = 3.0
DISTANT_GAIN_FRACTION = 0.7  # of the best neighbourhood's gain, which one viewpoint may have
# The scales of the network's features.
GAIN_OFFSET_SQUARE_METRES = 0.2
ACTION_SCALE = 20.0
NEAR_METRES = 1.0
FAR_METRES = 3.0


class Fragment(NamedTuple):
    """A chosen plan. Positions are in the map frame."""

    actions: np.ndarray
    first_action_index: int  # within the episode
    start: np.ndarray  # (2,)
    end: np.ndarray  # (2,)


class Neighbourhoods(NamedTuple):
    """The gain that is left around each coarse cell, in square metres."""

    gains: np.ndarray
    centroid: np.ndarray  # (2,) of that gain, in the grid frame

    @classmethod
    def from_belief(cls, belief: TargetBelief, path_weight: float) -> "Neighbourhoods":
        gains = belief.mass * (1 - belief.searched) + np.float32(path_weight) * belief.path_mass
        gains[belief.opaque] = 0
        moments = cv2.moments(gains)
        centroid = np.array([moments["m10"], moments["m01"]]) / max(moments["m00"], 1e-6) + 0.5
        size = NEIGHBOURHOOD_CELLS, NEIGHBOURHOOD_CELLS
        sums = cv2.boxFilter(gains, -1, size, normalize=False, borderType=cv2.BORDER_CONSTANT)
        return cls(sums, centroid * COARSE_CELL_METRES)

    def estimate_distant_gain(self) -> float:
        """Return the gain to assume for a viewpoint beyond the planner's cost horizon."""
        gain = DISTANT_GAIN_FRACTION * float(self.gains.max())
        return max(gain, MIN_DISTANT_GAIN_SQUARE_METRES)


class FragmentSelector:
    """Chooses the exploration plans of one search, and remembers those that were executed."""

    def __init__(self, scorer: CompiledNetwork | None, step_length: float) -> None:
        """`scorer` is a RecallAttentionNetwork. Without one, the highest utility is chosen."""
        self._scorer, self._step_length = scorer, float(step_length)
        self._fragments: deque[Fragment] = deque(maxlen=RECALLED_FRAGMENT_COUNT)

    def remember_plan(self, pose: Pose, actions: list[Action], first_action_index: int) -> None:
        """Add `actions`, which start at the map-frame `pose`, to the recalled fragments."""
        array = _to_array(actions)
        end = trace_poses(*pose, array, self._step_length)[-1, :2].copy()
        self._fragments.appendleft(Fragment(array, first_action_index, np.array(pose[:2]), end))

    def select_plan(
        self,
        current_plan: list[Action],
        candidates: list[list[Action]],
        belief: TargetBelief,
        neighbourhoods: Neighbourhoods,
        config: UtilityConfig,
        start: Pose,
        grid_origin: tuple[float, float],
        action_index: int,
    ) -> ScoredPlan:
        """Return the best of `current_plan` and `candidates` from the grid-frame `start`."""
        features = np.zeros((1, CANDIDATE_COUNT, CANDIDATE_FEATURE_COUNT), np.float32)
        pairs = np.zeros((1, CANDIDATE_COUNT, RECALLED_FRAGMENT_COUNT, PAIR_FEATURE_COUNT), "f4")
        plans: list[ScoredPlan] = []
        for candidate in (current_plan, *candidates):
            if not candidate or (plans and candidate == plans[0].actions):
                continue
            actions, row = _to_array(candidate), len(plans)
            poses = trace_poses(*start, actions, self._step_length)
            gains, position = compute_route_gains(belief, actions, poses), poses[-1, :2]
            gain, utility = _describe_candidate(
                actions, gains, position, neighbourhoods, config, features[0, row]
            )
            if candidate is current_plan and gain < config.min_gain / 2:
                features[0, row] = 0
                continue
            plans.append(ScoredPlan(utility, gain, candidate))
            offset = position - start[:2]
            end, next_index = position + grid_origin, action_index
            for fragment, pair in zip(self._fragments, pairs[0, row], strict=False):
                _describe_pair(actions, offset, end, action_index, next_index, fragment, pair)
                next_index = fragment.first_action_index
        if not plans or not self._scorer:
            return max(plans, default=NO_PLAN)
        return plans[int(self._scorer(features, pairs)[0, : len(plans)].argmax())]


def load_fragment_scorer(weights: Path | None) -> CompiledNetwork:
    """Return the network in `weights` (None: the shipped one). It is too small to need a GPU."""
    builder = "pemr_nav.search.recall_attention:build_recall_attention"
    return load_compiled_network(builder, weights, NETWORK_NAME)


def list_candidates(paths: ShortestPathTree, viewpoints: Viewpoints) -> list[list[Action]]:
    """Return the plans to the best distinct viewpoints."""
    rows = _suppress_neighbours(viewpoints, paths.positions, CANDIDATE_COUNT - 1)
    return [viewpoints.trace_actions(paths, row) for row in rows.tolist()]


def _to_array(actions: list[Action]) -> np.ndarray:
    return np.frombuffer(bytearray(actions), np.uint8)


@njit(cache=True, nogil=True)
def _suppress_neighbours(viewpoints: Viewpoints, positions: np.ndarray, count: int) -> np.ndarray:
    """Return up to `count` rows by non-maximum suppression."""
    utilities, selected = viewpoints.utilities.copy(), np.empty(count, np.int64)
    for rank in range(count):
        if (
            not len(utilities)
            or utilities.max() < MIN_UTILITY_FRACTION * viewpoints.utilities.max()
        ):
            return selected[:rank]
        selected[rank] = best = utilities.argmax()
        for row in range(len(utilities)):
            index, best_index = viewpoints.indices[row], viewpoints.indices[best]
            dx = positions[index, 0] - positions[best_index, 0]
            dy = positions[index, 1] - positions[best_index, 1]
            is_near = math.hypot(dx, dy) < MIN_CANDIDATE_DISTANCE_METRES
            if is_near and viewpoints.sectors[row] * viewpoints.sectors[best] >= 0:
                utilities[row] = 0
    return selected


@njit(cache=True, nogil=True)
def _describe_candidate(
    actions: np.ndarray,
    gains: np.ndarray,
    end: np.ndarray,
    neighbourhoods: Neighbourhoods,
    config: UtilityConfig,
    features: np.ndarray,
) -> tuple[float, float]:
    """Fill `features`, and return the gain and the utility."""
    forward_indices = np.flatnonzero(actions == FORWARD)
    first_turns = forward_indices[0] if len(forward_indices) else 0
    last_turns = len(actions) - (forward_indices[-1] + 1 if len(forward_indices) else 0)
    cumulative = np.cumsum(gains[:, 0] + config.path_weight * gains[:, 1])
    gain, offset = cumulative[-1], GAIN_OFFSET_SQUARE_METRES
    cost = len(actions) - (1 - config.turn_cost) * last_turns + config.cost_offset
    prefix_utilities = (cumulative + offset) / (np.arange(len(actions)) + 1 + config.cost_offset)
    x, y = end
    around_end = neighbourhoods.gains[int(y / COARSE_CELL_METRES), int(x / COARSE_CELL_METRES)]
    features[0] = math.log((gain + offset) / cost)
    features[1] = math.log((gains[:, 0].sum() + offset) / (gain + offset))
    features[2] = 1 - (gains[:, 0].sum() + offset) / (gain + offset)
    features[3] = math.log(cost / ACTION_SCALE)
    features[4] = math.log1p(len(forward_indices) / ACTION_SCALE * 4) / 2
    features[5] = first_turns / ACTION_SCALE
    features[6] = last_turns / ACTION_SCALE
    features[7] = math.log(prefix_utilities.max()) - features[0]
    features[8] = cumulative[min(2 * FRAGMENT_LENGTH, len(actions)) - 1] / (gain + offset)
    features[9] = math.log((max(around_end, 0) + 1) / (gain + 1)) / 2
    # A viewpoint far from the rest of the gain is costly to come back to later.
    dx, dy = end - neighbourhoods.centroid
    features[10] = math.log1p(math.hypot(dx, dy) / FAR_METRES)
    features[11] = len(forward_indices) == 0
    return gain, (1.0 if config.uniform_gain else gain + offset) / cost


@njit(cache=True, nogil=True)
def _describe_pair(
    actions: np.ndarray,
    offset: np.ndarray,
    end: np.ndarray,
    action_index: int,
    replacement_index: int,
    fragment: Fragment,
    features: np.ndarray,
) -> None:
    """Fill `features` for a candidate that moves by `offset` to `end`, and an earlier `fragment`.

    `replacement_index` is the index of the first action of the fragment that followed it.
    """
    age = action_index - fragment.first_action_index
    # As in PEMR, the fragment's slots for the next actions vote on them.
    slots = fragment.actions[age : age + FRAGMENT_LENGTH][: len(actions)]
    executed_count = min(replacement_index - fragment.first_action_index, len(fragment.actions))
    last_action = fragment.actions[max(executed_count, 1) - 1]
    distance = math.hypot(end[0] - fragment.end[0], end[1] - fragment.end[1])
    dx, dy = fragment.end - fragment.start
    lengths = (math.hypot(dx, dy) + NEAR_METRES) * (math.hypot(offset[0], offset[1]) + NEAR_METRES)
    is_latest = replacement_index == action_index
    features[0] = 1
    features[LATEST_FRAGMENT_FEATURE] = is_latest
    features[2] = math.exp(-age / ACTION_SCALE)
    features[3] = (slots == actions[: len(slots)]).sum() / FRAGMENT_LENGTH
    features[SAME_PLAN_FEATURE] = np.array_equal(fragment.actions[age:], actions)
    features[5] = is_latest and FORWARD != last_action != actions[0] != FORWARD  # reverses a turn
    features[6] = math.exp(-distance / NEAR_METRES)
    features[7] = math.exp(-distance / FAR_METRES)
    features[8] = (dx * offset[0] + dy * offset[1]) / lengths
