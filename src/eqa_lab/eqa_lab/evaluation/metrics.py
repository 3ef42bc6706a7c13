"""Per-episode scores and aggregate metrics of the evaluation protocol."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eqa_core.motion import Action
from eqa_core.question import QUESTION_KINDS
from eqa_core.results import ANSWER_FRAME_COUNT, NOT_FOUND
from eqa_lab.evaluation.bootstrap import bootstrap_intervals, bootstrap_mean_interval
from eqa_lab.rollout import Rollout
from eqa_sim_bridge.episodes import Episode
from eqa_sim_bridge.path_metrics import compute_path_metrics

CALIBRATION_BINS = 10
STUCK_COLLISION_FRACTION = 0.1  # of actions; above it, a failure is classified as "stuck"


class Score(NamedTuple):
    """Metrics of one episode. Distances are geodesic, in metres.

    The score cache stores values by position: append new fields at the end, with a default.
    """

    accuracy: float
    d_0: float
    d_T: float
    d_delta: float
    d_min: float
    r_e: float
    r_T: float
    r_final: float
    o_m: float
    o_T: float
    stop_rate: float
    found_rate: float
    steps: float
    contacts: float
    spl: float
    collisions: float
    confidence: float
    seconds: float
    kind: float  # index into QUESTION_KINDS
    not_found: float = 0.0
    falls: float = 0.0
    abort_rate: float = 0.0  # the robot fell, or its base reported a fault
    habitat_spl: float = 0.0  # as `spl`, but success is a stop near the goal, whatever is in view

    @property
    def success_rate(self) -> float:
        """1 if the robot stopped with the target observed in the last frames, or else 0."""
        return self.stop_rate * self.o_T


AVERAGED_FIELDS = Score._fields[: Score._fields.index("spl") + 1]


def score_episode(episode: Episode, rollout: Rollout, seconds: float) -> Score:
    """Return the metrics of `rollout`, which took `seconds` of wall-clock time."""
    poses = np.array(rollout.poses)
    distances = _fill_unreachable(episode.goal.get_distances(poses))
    target_room = episode.world.house.instances[episode.target].room
    in_room = episode.world.get_room_indices(poses) == target_room
    observed = episode.is_target_observed(rollout.target_pixels)
    stopped = rollout.actions[-1] == Action.STOP
    collisions = sum(rollout.collisions)
    driven_metres = (
        rollout.actions.count(Action.FORWARD) - collisions
    ) * episode.world.floor_grid.step
    is_observed_at_end = bool(observed[-ANSWER_FRAME_COUNT:].any())
    path = compute_path_metrics(
        distances[0], distances[-1], driven_metres, stopped, is_observed_at_end
    )
    scored_text, scored_confidence = rollout.scored_answer
    return Score(
        accuracy=scored_text == episode.truth,
        d_0=distances[0],
        d_T=distances[-1],
        d_delta=distances[0] - distances[-1],
        d_min=distances.min(),
        r_e=in_room.any(),
        r_T=in_room[-ANSWER_FRAME_COUNT:].any(),
        r_final=in_room[-1],
        o_m=float(observed.any()),
        o_T=float(is_observed_at_end),
        stop_rate=stopped,
        found_rate=rollout.answer.found,
        steps=len(rollout.actions),
        contacts=rollout.contacts,
        spl=path.spl,
        collisions=collisions,
        confidence=scored_confidence,
        seconds=seconds,
        kind=QUESTION_KINDS.index(episode.question.kind),
        not_found=scored_text == NOT_FOUND,
        falls=rollout.falls,
        abort_rate=bool(rollout.fault),
        habitat_spl=path.habitat_spl,
    )


def _fill_unreachable(distances: np.ndarray) -> np.ndarray:
    """Repeat the last finite distance where a low robot is under furniture, off the goal's grid."""
    indices = np.where(np.isfinite(distances), np.arange(len(distances)), 0)
    return distances[np.maximum.accumulate(indices)]


def summarize_scores(houses: Sequence[Sequence[Score]]) -> dict[str, object]:
    """Return aggregate metrics, given one list of scores per house.

    `intervals` holds 95% bootstrap intervals, and is empty if only one house has episodes.
    """
    tables = [np.array(scores, np.float64) for scores in houses if scores]
    table = np.concatenate(tables)
    metrics = _compute_metrics(table)
    intervals = bootstrap_intervals(tables, _compute_metrics) if len(tables) > 1 else {}
    kinds, correct = table[:, Score._fields.index("kind")], table[:, 0]
    by_kind = {
        QUESTION_KINDS[int(kind)]: correct[kinds == kind].mean() for kind in np.unique(kinds)
    }
    counts = {"episodes": len(table), "houses": len(tables)}
    details = {
        "accuracy_by_kind": by_kind,
        "failures": compute_failure_rates(table),
        "intervals": intervals,
    }
    return {**counts, **metrics, **details}


def compute_failure_rates(table: np.ndarray) -> dict[str, float]:
    """Return the fraction of all episodes that fail for each cause.

    `table` is (episodes, len(Score._fields)). A failure counts under its first matching cause.
    """
    score = Score(*table.T)
    found = np.greater(score.found_rate, 0)
    causes = {
        "wrong_answer": found & np.greater(score.o_T, 0),
        "mistaken": found,  # reported found, but the target is not in the final frames
        "stuck": np.greater(score.collisions, np.multiply(STUCK_COLLISION_FRACTION, score.steps)),
        "unrecognised": np.greater(score.o_m, 0),
        "never_seen": np.True_,
    }
    unexplained, rates = np.equal(score.accuracy, 0), {}
    for cause, matches in causes.items():
        rates[cause], unexplained = float((unexplained & matches).mean()), unexplained & ~matches
    return rates


def compute_paired_difference(
    scores: Sequence[Sequence[Score]], baseline_scores: Sequence[Sequence[Score]], key: str
) -> tuple[float, float, float]:
    """Return the mean of metric `key` in `scores` minus `baseline_scores`, and its 95% interval.

    Both arguments hold the same episodes in the same order, with one list per house.
    """
    column = Score._fields.index(key)
    differences = [
        np.subtract(a, b)[:, column] for a, b in zip(scores, baseline_scores, strict=True) if a
    ]
    low, high = bootstrap_mean_interval(differences)
    return np.concatenate(differences).mean(), low, high


def _compute_metrics(table: np.ndarray) -> dict[str, float | None]:
    columns = dict(zip(Score._fields, table.T, strict=True))
    means = dict(zip(Score._fields, table.mean(axis=0).tolist(), strict=True))
    return {
        **{key: means[key] for key in AVERAGED_FIELDS},
        "habitat_spl": means["habitat_spl"],
        "success_rate": float(np.mean(Score(*table.T).success_rate)),
        "answered_rate": means["found_rate"],
        "precision": _compute_precision(columns["found_rate"] > 0, columns["accuracy"]),
        "falls": means["falls"],
        "abort_rate": means["abort_rate"],
        "not_found_rate": means["not_found"],
        "r_delta": means["r_e"] - means["r_T"],
        "o_delta": 1 - means["o_T"] / means["o_m"] if means["o_m"] else None,
        "collision_rate": means["collisions"] / means["steps"],
        "ece": compute_calibration_error(columns["confidence"], columns["accuracy"]),
        "actions_per_second": means["steps"] / means["seconds"],
    }


def _compute_precision(is_answered: np.ndarray, correct: np.ndarray) -> float | None:
    return float(correct[is_answered].mean()) if is_answered.any() else None


def compute_calibration_error(
    confidences: np.ndarray, correct: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the expected calibration error of (N,) `confidences` against (N,) 0/1 `correct`."""
    weights = np.ones(len(correct)) if weights is None else weights
    bins = np.minimum((confidences * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    return float(np.abs(np.bincount(bins, weights * (confidences - correct))).sum() / weights.sum())
