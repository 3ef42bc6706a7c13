"""Behaviour cloning. Every compared policy gets the same demonstrations, order and step count."""

from collections.abc import Iterator
from itertools import count

import numpy as np
import torch
from torch import Tensor

from eqa_lab import distributed
from eqa_lab.datasets.dataset_file import read_dataset
from eqa_lab.training.actions import mirror_samples
from eqa_lab.training.demonstrations import load_demonstrations
from eqa_lab.training.imitation import compute_imitation_loss
from eqa_lab.training.loop import TrainingConfig, TrainingTask
from eqa_lab.training.replay import Batch
from eqa_lab.training.split_checks import refuse_test_houses
from eqa_perception.checkpoints import load_network
from pemr_nav.path_encoder import PathEncoder, PathEncoderConfig
from pemr_nav.policies.config import CLONED_POLICIES, PolicyConfig
from pemr_nav.policies.memory import PolicyMemory
from pemr_nav.policies.policy import Policy

BPTT_LENGTH = 8  # steps of truncated backpropagation through time
SEQUENCES_PER_BATCH = 32
CURSOR_GROUP_COUNT = 8  # groups of read cursors, used round-robin to decorrelate batches
FRAMES_PER_STEP = 90  # demonstration frames per training step, for about three epochs
MAX_DEMONSTRATION_FRAMES = 500_000  # 10 kB each
LEARNING_RATE = 2e-3  # the best of 2e-3, 5e-3 and 1e-2 for each core


def create_policy(policy_config: PolicyConfig, config: TrainingConfig) -> Policy:
    """Return a new policy, with the trained path encoder's weights if it uses one."""
    policy = Policy(policy_config)
    if policy.path_encoder:
        path_encoder = load_network(
            PathEncoder, PathEncoderConfig, config.output_directory, "path_encoder"
        )
        policy.path_encoder.load_state_dict(path_encoder.state_dict())
    return policy


def create_cloning_task(name: str, config: TrainingConfig) -> TrainingTask:
    """Return the task for `name`, a key of CLONED_POLICIES."""
    if config.dataset:
        houses = read_dataset(config.dataset).houses
        refuse_test_houses(config.dataset, [house.blueprint.name for house in houses])
    policy = create_policy(CLONED_POLICIES[name], config)
    memories: dict[int, PolicyMemory] = {}  # by cursor group; detached from the graph

    def generate_batches(_rng: np.random.Generator, start_step: int) -> Iterator[Batch]:
        demonstrations = load_demonstrations(
            config, min(config.steps * FRAMES_PER_STEP, MAX_DEMONSTRATION_FRAMES)
        )
        for step in count(start_step):
            batch = read_sequences(demonstrations, step) | {
                "cursor_group": torch.tensor(step % CURSOR_GROUP_COUNT)
            }
            yield {key: value.to(config.device) for key, value in batch.items()}

    def compute_losses(batch: Batch) -> dict[str, Tensor]:
        group = int(batch["cursor_group"])
        memory = memories.get(group) or policy.create_memory(SEQUENCES_PER_BATCH)
        metrics, memories[group] = compute_imitation_loss(policy, batch, memory)
        return metrics

    return TrainingTask(name, policy, LEARNING_RATE, generate_batches, compute_losses)


def read_sequences(demonstrations: Batch, step: int) -> Batch:
    """Return the (SEQUENCES_PER_BATCH, BPTT_LENGTH, ...) batch of training step `step`.

    Evenly spaced cursors advance through the demonstrations, then through their mirror image.
    """
    frame_count, world_size = len(demonstrations["events"]), distributed.get_world_size()
    advance_count, group = divmod(step, CURSOR_GROUP_COUNT)
    local_cursors = torch.arange(SEQUENCES_PER_BATCH) * CURSOR_GROUP_COUNT + group
    cursors = local_cursors * world_size + distributed.get_rank()
    cursor_count = SEQUENCES_PER_BATCH * CURSOR_GROUP_COUNT * world_size
    starts = cursors * 2 * frame_count // cursor_count + advance_count * BPTT_LENGTH
    indices = starts[:, None] + torch.arange(BPTT_LENGTH)
    batch = {key: column[indices % frame_count] for key, column in demonstrations.items()}
    mirror_samples(batch, indices // frame_count % 2 == 1)
    return batch
