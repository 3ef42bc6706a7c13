"""Training of the map's path estimator: on the expert's episodes, and then on its own (DAgger)."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from eqa_core.labels import ROOMS
from eqa_lab.training.loop import TrainingConfig, TrainingTask
from eqa_lab.training.path_labels import (
    OBJECTS_CHANNEL,
    OPACITY_CHANNEL,
    ROOM_TYPE_CHANNEL,
    PathExpert,
)
from eqa_lab.training.replay import Batch, ReplayBuffer
from eqa_lab.training.search_episodes import SimulatedSearch, generate_searches
from eqa_perception.mapping.object_classifier import ObjectClassifier
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.map_features import extract_features, list_windows
from pemr_nav.search.path_estimator import NETWORK_NAME, PathEstimator
from pemr_nav.search.path_estimator_network import PathEstimatorConfig, PathEstimatorNetwork

BATCH_SIZE = 32
LEARNING_RATE = 6e-3
REPLAY_RATIO = 7
REPLAY_CAPACITY = 16_000
SEARCHES_PER_HOUSE = 2
EXPERT_STEP_FRACTION = 0.4  # of the steps, during which only the expert drives
LATE_EXPERT_PROBABILITY = 0.6  # of an episode after those; the expert's are five times cheaper
SAMPLES_PER_EPISODE = 10
OWN_SAMPLE_INTERVAL_KEYFRAMES = 4
MAX_OWN_SAMPLES_PER_EPISODE = 24
MAX_ROUTE_KEYFRAMES = 25  # between the expert's samples
SWEEP_STEP_RADIANS = 0.5
MAX_SWEEP_KEYFRAMES = 7
UINT8_SCALE = 255
ROOM_LOSS_WEIGHT = 3.0

Sample = tuple[np.ndarray, np.ndarray]  # features and labels


def create_path_estimator_task(config: TrainingConfig) -> TrainingTask:
    """Return the `path_estimator` task. It needs no other network but the shipped class priors."""
    network = PathEstimatorNetwork(PathEstimatorConfig())

    def generate_batches(rng: np.random.Generator, step: int) -> Iterator[Batch]:
        replay = ReplayBuffer(REPLAY_CAPACITY, resumed=True)
        searches = generate_searches(ObjectClassifier(None).priors, rng, SEARCHES_PER_HOUSE)
        learner = PathEstimator(partial(predict_arrays, network, config.device))
        while True:
            while replay.needs_samples(REPLAY_RATIO):
                is_early, search = step < EXPERT_STEP_FRACTION * config.steps, next(searches)
                if is_early or rng.random() < LATE_EXPERT_PROBABILITY:
                    replay.add(_stack_samples(_follow_expert(search, rng)))
                else:
                    replay.add(_stack_samples(_follow_learner(search, learner, rng)))
            batch = replay.sample(BATCH_SIZE, config.device)
            quarter_turns, is_mirrored = rng.integers([4, 2]).tolist()
            yield {
                key: (values.mT if is_mirrored else values).rot90(quarter_turns, (2, 3))
                for key, values in batch.items()
            }
            step += 1

    def compute_losses(batch: Batch) -> dict[str, Tensor]:
        features, labels = batch["features"] / UINT8_SCALE, batch["labels"].float()
        logits = network.compute_logits(features.contiguous(memory_format=torch.channels_last))
        paths, unknown = labels[:, : len(ROOMS)], 1 - features[:, :1]
        path_types = -(paths * logits.path_room_types.log_softmax(1)).sum(1).mean()
        room_types = labels[:, ROOM_TYPE_CHANNEL].long()
        losses = {
            "paths": _compute_deviance(logits.log_paths, paths.sum(1, keepdim=True)),
            "path_types": path_types,
            "objects": _compute_deviance(logits.log_objects, labels[:, OBJECTS_CHANNEL, None]),
            "room_types": functional.cross_entropy(
                logits.room_types, room_types, ignore_index=-1, reduction="none"
            ).mean(),
            "opacity": functional.binary_cross_entropy_with_logits(
                logits.opacity, labels[:, OPACITY_CHANNEL, None], unknown
            ),
        }
        weights = {"room_types": ROOM_LOSS_WEIGHT}
        total = torch.stack([weights.get(key, 1) * loss for key, loss in losses.items()]).sum()
        return {"loss": total, **losses}

    return TrainingTask(NETWORK_NAME, network, LEARNING_RATE, generate_batches, compute_losses)


@torch.inference_mode()
def predict_arrays(network: nn.Module, device: torch.device, *arrays: np.ndarray) -> np.ndarray:
    """Return the output of `network` with its current weights."""
    if network.training:
        network.eval()
    return network(*(torch.from_numpy(array).to(device) for array in arrays)).cpu().numpy()


def _compute_deviance(log_rates: Tensor, counts: Tensor) -> Tensor:
    """Return half the mean Poisson deviance, whose minimiser is the expected count."""
    return (log_rates.exp() - counts - counts * log_rates + torch.xlogy(counts, counts)).mean()


def _follow_expert(search: SimulatedSearch, rng: np.random.Generator) -> list[Sample]:
    """Return a sample after each of the expert's routes. It turns to look around between them."""
    simulator = search.simulator
    samples: list[Sample] = []
    expert, route = PathExpert(simulator.raster), [search.start]
    while len(samples) < SAMPLES_PER_EPISODE:
        end, step = route[-1], SWEEP_STEP_RADIANS * rng.choice([-1, 1])
        yaws = end.yaw + step * np.arange(1, rng.integers(MAX_SWEEP_KEYFRAMES) + 1)
        for pose in (*route, *(end._replace(yaw=yaw) for yaw in yaws.tolist())):
            simulator.integrate_view(pose)
        samples.append(_make_sample(search, expert, rng))
        route = expert.plan_route(end, search.compute_cell_fractions(), rng)[:MAX_ROUTE_KEYFRAMES]
        route = route[: math.ceil(len(route) * rng.random() ** 0.3)] or [end]
    return samples


def _follow_learner(
    search: SimulatedSearch, learner: PathEstimator, rng: np.random.Generator
) -> list[Sample]:
    expert, samples = PathExpert(search.simulator.raster), []
    for index, _ in enumerate(search.run_episode(SearchConfig(path_estimator=learner))):
        if index % OWN_SAMPLE_INTERVAL_KEYFRAMES == 0:
            samples.append(_make_sample(search, expert, rng))
            if len(samples) == MAX_OWN_SAMPLES_PER_EPISODE:
                break
    return samples


def _make_sample(search: SimulatedSearch, expert: PathExpert, rng: np.random.Generator) -> Sample:
    fractions = search.compute_cell_fractions()
    windows = list_windows(fractions)
    window = windows[rng.integers(len(windows))]
    features = extract_features(search.semantic_map.grid, fractions, window)
    return features, expert.make_labels(fractions, window)


def _stack_samples(samples: list[Sample]) -> Batch:
    features, labels = (torch.from_numpy(np.stack(each)) for each in zip(*samples, strict=True))
    return {"features": (features * UINT8_SCALE).round().byte(), "labels": labels.half()}
