"""Fit the calibration of a profile: tour each house once, and ask its map many questions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from eqa_core.calibration import (
    GUESS_KIND,
    OBJECT_KINDS,
    ProfileCalibration,
    compute_logit,
    get_answer_kind,
)
from eqa_core.episode import ANYWHERE_ACTION_LIMIT, DEFAULT_NAVIGATOR
from eqa_core.grounding import ABSENT_PRIOR
from eqa_core.question import AnyQuestion, Question
from eqa_core.results import NOT_FOUND, UNKNOWN, Answer, Evidence
from eqa_lab.distributed import parallel_map
from eqa_lab.evaluation.config import EvaluationConfig, HouseQuota
from eqa_lab.evaluation.house_questions import make_house_episode, sample_house_questions
from eqa_lab.evaluation.metrics import compute_calibration_error
from eqa_lab.evaluation.navigation import clear_network_caches, get_cached_agent
from eqa_lab.rollout import run_episode
from eqa_qa_node.answerer import AnswererRouter
from eqa_sim_bridge.exploration_episodes import sample_absent_target_episodes
from eqa_sim_bridge.question_generation import list_qa_pairs
from eqa_sim_bridge.world import World
from pemr_nav.search.navigator import MapNavigator

TOUR_QUESTION = "how many chairs are there?"
ROOM_COUNT_QUESTION = "how many rooms are there?"
# Of a house's questions. The rest are about one object that the house has.
ABSENT_FRACTION = 0.2
TOUR_FRACTION = 0.3
PARTIAL_TOUR_ACTIONS = 100  # then a quarter of the questions is asked, to sample guesses
PARTIAL_TOUR_STRIDE = 4
# The precisions of a Gaussian prior, centred on the slope 1 and the intercept 0.
PRIOR_PRECISIONS = np.array([4.0, 1.0])
NEWTON_STEP_COUNT = 30
NEWTON_STEP_FRACTION = 0.5
# `min_confidence` is the lowest of these at which the answers about objects reach the precision.
CONFIDENCE_THRESHOLDS = 0.0, 0.3, 0.35, 0.4, 0.45, 0.5
TARGET_PRECISION = 0.9


class CalibrationSample(NamedTuple):
    kind: str
    confidence: float  # uncalibrated
    is_correct: bool
    weight: float = 1.0


def collect_samples(config: EvaluationConfig, workers: int | None) -> list[CalibrationSample]:
    """Return the answers to `config.episodes` questions, divided among `config.houses`."""
    clear_network_caches()
    job = partial(_sample_house, replace(config, houses=()))
    houses = parallel_map(job, config.allocate_episodes(), workers, "house")
    return [CalibrationSample(*sample) for samples in houses for sample in samples]


def fit_calibration(samples: Sequence[CalibrationSample]) -> ProfileCalibration:
    """Return the scaling of each kind in `samples`, and the threshold for giving an answer."""
    calibration = ProfileCalibration(
        {kind: _fit_scaling(group) for kind, group in _group_samples(samples).items()}
    )
    answers = [sample for sample in samples if sample.kind in OBJECT_KINDS]
    confidences = np.array([calibration.scale_confidence(*sample[:2]) for sample in answers])
    correct, weights = np.reshape([sample[2:] for sample in answers], (-1, 2)).T
    for calibration.min_confidence in CONFIDENCE_THRESHOLDS:
        given = weights * (confidences >= calibration.min_confidence)
        if given @ correct >= TARGET_PRECISION * given.sum():
            break
    return calibration


def summarize_calibration(
    samples: Sequence[CalibrationSample], calibration: ProfileCalibration
) -> dict[str, dict[str, float]]:
    """Return each kind's sample count, accuracy, and calibration error before and after the fit."""
    summary = {}
    for kind, group in _group_samples(samples).items():
        raw, correct, weights = np.array([sample[1:] for sample in group], float).T
        scaled = np.array([calibration.scale_confidence(kind, value) for value in raw.tolist()])
        summary[kind] = {
            "samples": len(group),
            "accuracy": float(np.average(correct, weights=weights)),
            "ece_before": compute_calibration_error(raw, correct, weights),
            "ece_after": compute_calibration_error(scaled, correct, weights),
        }
    return summary


def _group_samples(samples: Sequence[CalibrationSample]) -> dict[str, list[CalibrationSample]]:
    kinds = sorted({sample.kind for sample in samples})
    return {kind: [sample for sample in samples if sample.kind == kind] for kind in kinds}


def _fit_scaling(samples: Sequence[CalibrationSample]) -> tuple[float, float]:
    """Return the slope and intercept of a regularised logistic regression on the logits."""
    inputs = np.array([(compute_logit(sample.confidence), 1) for sample in samples])
    correct, weights = np.array([sample[2:] for sample in samples], float).T
    parameters = identity = np.array([1.0, 0.0])
    for _ in range(NEWTON_STEP_COUNT):
        predicted = (1 + np.tanh(inputs @ parameters / 2)) / 2
        gradient = inputs.T @ (weights * (predicted - correct))
        gradient += PRIOR_PRECISIONS * (parameters - identity)
        hessian = inputs.T * (weights * predicted * (1 - predicted)) @ inputs
        step = np.linalg.solve(hessian + np.diag(PRIOR_PRECISIONS), gradient)
        parameters = parameters - NEWTON_STEP_FRACTION * step
    slope, intercept = parameters.round(3).tolist()
    return slope, intercept


def _sample_house(config: EvaluationConfig, quota: HouseQuota) -> list[CalibrationSample]:
    agent, world = get_cached_agent(DEFAULT_NAVIGATOR, config), config.load_world(quota[0])
    navigator, answerer = cast(MapNavigator, agent.navigator), cast(AnswererRouter, agent.answerer)
    answerer.calibration, navigator.max_memory_age = ProfileCalibration(), math.inf
    rng = config.create_rng(world)
    questions, tour = (
        _sample_questions(world, quota[1], rng),
        make_house_episode(world, TOUR_QUESTION, rng),
    )
    navigator.clear_map()
    robot = config.driving.create_robot(world, tour.start, navigator)
    samples: list[CalibrationSample] = []
    for limit, stride in (PARTIAL_TOUR_ACTIONS, PARTIAL_TOUR_STRIDE), (ANYWHERE_ACTION_LIMIT, 1):
        if run_episode(tour, navigator, answerer, limit, None, config.driving, robot).fault:
            break
        searched_fraction = cast(Evidence, navigator.get_evidence()).searched_fraction
        for question, truth in questions[::stride]:
            evidence = navigator.query_map(question.navigation_goal)
            answer = answerer.answer(
                question, replace(evidence, searched_fraction=searched_fraction)
            )
            samples += _make_samples(question, answer, truth)
    return samples


def _sample_questions(
    world: World, count: int, rng: np.random.Generator
) -> list[tuple[AnyQuestion, str]]:
    """Return up to `count` questions with their true answers, and one for the number of rooms."""
    episodes = [
        make_house_episode(world, ROOM_COUNT_QUESTION, rng),
        *islice(sample_house_questions(world, rng), round(TOUR_FRACTION * count)),
        *islice(sample_absent_target_episodes(world, rng), round(ABSENT_FRACTION * count)),
    ]
    pairs = list_qa_pairs(world.house)
    indices = rng.permutation(len(pairs))[: max(count + 1 - len(episodes), 0)]
    return [
        *((cast(AnyQuestion, episode.user_question), episode.truth) for episode in episodes),
        *((pairs[index].question, pairs[index].answer) for index in indices),
    ]


def _make_samples(question: AnyQuestion, answer: Answer, truth: str) -> Iterator[CalibrationSample]:
    """Weight the questions about absent objects to be ABSENT_PRIOR of those about objects."""
    sampled_odds = ABSENT_FRACTION / (1 - ABSENT_FRACTION - TOUR_FRACTION)
    is_absent = truth == NOT_FOUND and isinstance(question, Question)
    weight = ABSENT_PRIOR / (1 - ABSENT_PRIOR) / sampled_odds if is_absent else 1.0
    if answer.guess and not is_absent:
        yield CalibrationSample(GUESS_KIND, answer.guess_confidence, answer.guess == truth)
    if answer.text != UNKNOWN:
        is_bound = answer.found and bool(answer.guess)
        is_correct = int(answer.guess) <= int(truth) if is_bound else answer.text == truth
        yield CalibrationSample(
            get_answer_kind(question, answer), answer.confidence, is_correct, weight
        )
