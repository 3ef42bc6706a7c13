"""Training of the search's recall attention, by PPO on its own episodes in the floor simulator."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from eqa_core.motion import Action
from eqa_lab.training.loop import TrainingConfig, TrainingTask
from eqa_lab.training.path_estimator import predict_arrays
from eqa_lab.training.replay import Batch, ReplayBuffer
from eqa_lab.training.search_episodes import MAX_ACTIONS, SimulatedSearch, generate_searches
from eqa_perception.inference import CompiledNetwork
from eqa_perception.mapping.object_classifier import ObjectClassifier
from pemr_nav.search import path_estimator
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.fragments import NETWORK_NAME
from pemr_nav.search.recall_attention import RecallAttentionConfig, RecallAttentionNetwork

BATCH_SIZE = 128
LEARNING_RATE = 4e-3
REPLAY_RATIO = 3
REPLAY_CAPACITY = 2400
SEARCHES_PER_HOUSE = 4
INVERSE_TEMPERATURE = 5.0  # of the choice among scores during training
PADDING_LOGIT = -1e4
CLIP_RANGE = 0.25
HORIZON_ACTIONS = 80  # of the discount
FORWARD_COST = 2.0  # relative to a turn: distance counts as well as time
BASELINE_DISTANCES_METRES = np.array([1.5, 3.0, 6.0])
BASELINE_RIDGE = 1.0


def create_recall_attention_task(config: TrainingConfig) -> TrainingTask:
    """Return the `recall_attention` task. It uses the output directory's path estimator, if any."""
    network = RecallAttentionNetwork(RecallAttentionConfig())

    def generate_batches(rng: np.random.Generator, _: int) -> Iterator[Batch]:
        directory = config.output_directory
        has_estimator = (directory / f"{path_estimator.NETWORK_NAME}.safetensors").exists()
        estimator = path_estimator.load_path_estimator(
            directory if has_estimator else None, str(config.device)
        )
        search_config = SearchConfig(path_estimator=estimator)
        searches = generate_searches(ObjectClassifier(None).priors, rng, SEARCHES_PER_HOUSE)
        scorer, baseline = partial(predict_arrays, network, config.device), _LinearBaseline()
        replay = ReplayBuffer(REPLAY_CAPACITY)
        while True:
            while replay.needs_samples(REPLAY_RATIO):
                # An absent target gives every choice the same cost.
                if not (search := next(searches)).compute_undetected_probabilities().any():
                    continue
                if decisions := _collect_decisions(search, search_config, scorer, baseline, rng):
                    replay.add(decisions)
            yield replay.sample(BATCH_SIZE, config.device)

    def compute_losses(batch: Batch) -> dict[str, Tensor]:
        with torch.autocast(config.device.type, enabled=False):
            scores = network(batch["candidates"], batch["pairs"])
        new, old = (
            _compute_log_probabilities(each, batch["candidates"]).gather(1, batch["choices"])[:, 0]
            for each in (scores, batch["scores"])
        )
        ratios, advantages = (new - old).exp(), batch["advantages"]
        clipped = ratios.clamp(1 - CLIP_RANGE, 1 + CLIP_RANGE)
        loss = -torch.minimum(ratios * advantages, clipped * advantages).mean()
        return {"loss": loss, "entropy": -new.mean(), "cost": batch["costs"].mean()}

    return TrainingTask(NETWORK_NAME, network, LEARNING_RATE, generate_batches, compute_losses)


def compute_discounted_costs(actions: np.ndarray, undetected: np.ndarray) -> np.ndarray:
    """Return the expected cost of the actions from each on, until the target is detected.

    `undetected` is the probability that it is undetected before each action. The unit is
    HORIZON_ACTIONS.
    """
    costs = np.where(actions == Action.FORWARD, FORWARD_COST, 1) * undetected / HORIZON_ACTIONS
    for index in reversed(range(len(costs) - 1)):
        costs[index] += (1 - 1 / HORIZON_ACTIONS) * costs[index + 1]
    return costs


class _LinearBaseline:
    """Ridge regression of the cost on a state's features, over all earlier episodes."""

    def __init__(self) -> None:
        self._gram: np.ndarray | float = 0.0
        self._moments: np.ndarray | float = 0.0

    def compute_advantages(self, states: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """Add an episode, and return by how much each of its `costs` is below the prediction."""
        self._gram, self._moments = self._gram + states.T @ states, self._moments + states.T @ costs
        ridge = BASELINE_RIDGE * np.eye(states.shape[1])
        return states @ np.linalg.solve(self._gram + ridge, self._moments) - costs


def _compute_log_probabilities(scores: Tensor, candidates: Tensor) -> Tensor:
    is_padding = (candidates == 0).all(-1)
    return (INVERSE_TEMPERATURE * scores).masked_fill(is_padding, PADDING_LOGIT).log_softmax(-1)


def _collect_decisions(
    search: SimulatedSearch,
    config: SearchConfig,
    scorer: CompiledNetwork,
    baseline: _LinearBaseline,
    rng: np.random.Generator,
) -> Batch:
    """Run one episode with sampled choices, and return a row for each."""
    rows: list[tuple[np.ndarray, ...]] = []

    def sample_scores(candidates: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        scores, is_valid = scorer(candidates, pairs), candidates.any(axis=-1)
        noisy = scores + rng.gumbel(size=scores.shape) / INVERSE_TEMPERATURE
        choices = np.where(is_valid, noisy, -np.inf).argmax(axis=1, keepdims=True)
        state = _describe_state(search, float(candidates[..., 0][is_valid].max()))
        rows.append(
            (candidates, pairs, scores, choices, state[None], np.array([len(search.actions)]))
        )
        return noisy

    for _ in search.run_episode(replace(config, fragment_scorer=sample_scores)):
        pass
    if not rows:  # the first view showed the target
        return {}
    candidates, pairs, scores, choices, states, indices = map(
        np.concatenate, zip(*rows, strict=True)
    )
    actions, undetected = np.array(search.actions), np.array(search.undetected_probabilities)
    costs = compute_discounted_costs(actions, undetected)[indices]
    columns = {
        "candidates": candidates,
        "pairs": pairs,
        "scores": scores,
        "choices": choices,
        "costs": costs.astype(np.float32),
        "advantages": baseline.compute_advantages(states, costs).astype(np.float32),
    }
    return {key: torch.from_numpy(values) for key, values in columns.items()}


def _describe_state(search: SimulatedSearch, log_utility: float) -> np.ndarray:
    """Return the baseline's features. They use the ground truth, but not the choice."""
    probabilities = search.compute_undetected_probabilities()
    position = search.to_grid_frame(search.semantic_map.poses[-1])[:2]
    distances = np.linalg.norm(search.simulator.raster.object_positions[:, :2] - position, axis=1)
    nearness = probabilities @ np.exp(-distances[:, None] / BASELINE_DISTANCES_METRES)
    total = probabilities.sum()
    # An episode's cost ends early at MIN_UNDETECTED_PROBABILITY, and at MAX_ACTIONS.
    remaining = np.exp((len(search.actions) - MAX_ACTIONS) / HORIZON_ACTIONS)
    return np.array([1, total, total**2, total * remaining, total * log_utility, *nearness])
