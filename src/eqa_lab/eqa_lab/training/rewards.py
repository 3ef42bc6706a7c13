"""Reward functions for reinforcement fine-tuning."""

from typing import NamedTuple

import numpy as np

from eqa_core.motion import Action
from eqa_core.results import ANSWER_FRAME_COUNT
from eqa_lab.rollout import Rollout
from eqa_sim_bridge.episodes import Episode


class RewardWeights(NamedTuple):
    """The weights of the reward terms. The first three are the paper's."""

    collision: float = 0.5
    progress: float = 0.3  # per metre of geodesic distance gained
    answer: float = 0.2
    observed: float = 0.0  # for ending with the target in the last frames
    false_stop: float = 0.0  # penalty for stopping without the target observed

    def compute_rewards(self, episode: Episode, rollout: Rollout) -> np.ndarray:
        """Return the (actions,) rewards of `rollout`.

        The paper rewards every collision-free forward step, which is unbounded on a loop. Here a
        step is rewarded in proportion to how much it reduces the minimum distance so far.
        """
        distances = episode.goal.get_distances(np.array(rollout.poses))
        if stopped := rollout.actions[-1] == Action.STOP:
            distances = np.append(distances, distances[-1])
        best_distance_gain = (
            -np.diff(np.minimum.accumulate(distances)) / episode.world.floor_grid.step
        )
        step_scores = np.where(rollout.collisions, -1.0, best_distance_gain.clip(max=1))
        rewards = self.collision * step_scores - self.progress * np.diff(distances)
        rewards[-1] += self.answer * (rollout.scored_answer[0] == episode.truth)
        observed = episode.is_target_observed(rollout.target_pixels)[-ANSWER_FRAME_COUNT:].any()
        rewards[-1] += self.observed if observed else -self.false_stop * stopped
        return rewards


PAPER_REWARD = RewardWeights()
# The paper's answer reward is smaller than one step's, which gives no signal for where to stop.
# `false_stop` offsets the negative expected progress of searching, which favours an early STOP.
TARGET_SEARCH_REWARD = RewardWeights(
    collision=0.03, progress=0.08, answer=0.5, observed=2.5, false_stop=0.5
)
