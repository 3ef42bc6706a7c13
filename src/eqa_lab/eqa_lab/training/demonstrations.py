"""Expert demonstrations for behaviour cloning, cached in shards under `tape/`.

With PERTURBATION_PROBABILITY per step, up to MAX_PERTURBATION_ACTIONS repeats of a non-expert
action and one forward step run; labels remain the expert's actions. No policy acts here, so the
data favours none of the compared models.
"""

import hashlib
import json
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from tqdm import tqdm

from eqa_core import EqaError
from eqa_core.files import write_atomically
from eqa_core.motion import Action, Pose
from eqa_lab import distributed
from eqa_lab.batched_rollout import ObservationCache
from eqa_lab.datasets.dataset_file import read_dataset
from eqa_lab.training.actions import get_next_actions
from eqa_lab.training.loop import TrainingConfig
from eqa_lab.training.replay import Batch, concatenate_batches
from eqa_lab.training.worlds import generate_training_episodes
from eqa_perception.checkpoints import compute_weights_digest
from eqa_perception.question_encoder import tokenize_questions
from eqa_sim_bridge.episodes import Episode
from pemr_nav.policies.config import MAX_FRAGMENT_LENGTH
from pemr_nav.policies.memory import EPISODE_START, encode_event

CACHE_VERSION = 1
FRAMES_PER_SHARD = 10_000
START_OFFSETS_ACTIONS = (12, 25, 35, 50)  # before the end of the expert's route
PERTURBATION_PROBABILITY = 0.04  # per step
MEAN_PERTURBATION_ACTIONS = 2.5
MAX_PERTURBATION_ACTIONS = 10
MAX_EPISODE_ACTIONS = 150
STORED_INPUT_KEY = "sight"  # the key of "policy_input" in shard files


def load_demonstrations(config: TrainingConfig, frame_count: int) -> Batch:
    """Return at least `frame_count` steps of concatenated episodes, recording missing shards.

    The event after an episode's last step is EPISODE_START.
    """
    dataset_digest = (
        hashlib.sha256(config.dataset.read_bytes()).hexdigest() if config.dataset else None
    )
    cache_inputs = [
        CACHE_VERSION,
        compute_weights_digest(config.output_directory, "object_encoder"),
        config.seed,
        repr(config.world_options),
        dataset_digest,
    ]
    cache_key = hashlib.sha256(json.dumps(cache_inputs).encode()).hexdigest()[:12]
    sizes = [
        min(FRAMES_PER_SHARD, frame_count - offset)
        for offset in range(0, frame_count, FRAMES_PER_SHARD)
    ]
    paths = [
        config.output_directory / f"tape/{cache_key}-{i}-{size}.safetensors"
        for i, size in enumerate(sizes)
    ]
    missing = [
        i
        for i in range(distributed.get_rank(), len(paths), distributed.get_world_size())
        if not paths[i].exists()
    ]
    for index in tqdm(missing, "demonstrations", unit="shard", disable=not missing):
        write_atomically(paths[index], save(_record_shard(config, index, len(paths), sizes[index])))
    distributed.barrier()
    shards = [_read_shard(path) for path in paths]
    demonstrations = concatenate_batches(shards)
    demonstrations["policy_input"] = demonstrations.pop(STORED_INPUT_KEY)
    return demonstrations


def _read_shard(path: Path) -> Batch:
    try:
        return load_file(path)
    except (SafetensorError, OSError) as error:
        raise EqaError(f"Cannot read {path} ({error}). Delete it to regenerate it.") from error


def _record_shard(config: TrainingConfig, index: int, shard_count: int, frame_count: int) -> Batch:
    rng = np.random.default_rng([config.seed, index])
    cache = ObservationCache(config.output_directory, config.device)
    episodes = _generate_episodes(config, index, shard_count, rng)
    recorded: list[Batch] = []
    while frame_count > 0:
        episode = next(episodes)
        poses, labels, events = zip(*generate_demonstration(episode, rng), strict=True)
        cache.clear()
        policy_inputs = [
            observation.policy_input.cpu()
            for observation in cache.get_observations([episode] * len(poses), poses)
        ]
        recorded.append(
            {
                STORED_INPUT_KEY: torch.stack(policy_inputs),
                "tokens": tokenize_questions([episode.question]).expand(len(poses), -1),
                "expert": torch.tensor(labels),
                "events": torch.tensor([*events[:-1], EPISODE_START]),
            }
        )
        frame_count -= len(poses)
    return concatenate_batches(recorded)


def _generate_episodes(
    config: TrainingConfig, index: int, shard_count: int, rng: np.random.Generator
) -> Iterator[Episode]:
    if config.dataset is None:
        yield from generate_training_episodes(config.world_options, rng, START_OFFSETS_ACTIONS)
        return
    houses = read_dataset(config.dataset).houses
    for house_index in count(index * len(houses) // shard_count):
        yield from houses[house_index % len(houses)].load_episodes(config.world_options)


def generate_demonstration(
    episode: Episode, rng: np.random.Generator
) -> Iterator[tuple[Pose, list[int], int]]:
    """Yield each step's pose, the expert's next actions from it, and the resulting event."""
    pose, route, perturbation = episode.start, list(episode.expert_actions), list[Action]()
    for _ in range(MAX_EPISODE_ACTIONS):
        if not perturbation and rng.random() < PERTURBATION_PROBABILITY:
            alternatives: list[Action] = [
                action for action in Action if action not in (route[0], Action.STOP)
            ]
            length = min(rng.geometric(1 / MEAN_PERTURBATION_ACTIONS), MAX_PERTURBATION_ACTIONS)
            perturbation = [alternatives[rng.integers(len(alternatives))]] * length + [
                Action.FORWARD
            ]
        action = perturbation.pop(0) if perturbation else route[0]
        next_pose, collided = episode.world.apply_action(pose, action)
        yield pose, get_next_actions(route, MAX_FRAGMENT_LENGTH), encode_event(action, collided)
        if collided:
            perturbation = []
        route = route[1:] if action == route[0] else episode.goal.plan_route(next_pose)
        if not route:
            return
        pose = next_pose
