"""A Gymnasium policy as a navigator: cd examples && eqa eval --navigator gym_policy:Explorer"""

import numpy as np

from eqa_sim_bridge.gym import GymNavigator


def choose_action(observation):
    """Stands for a trained policy: avoids obstacles, and stops 2 m from the start."""
    if np.hypot(*observation["pose"][:2]) > 2:
        return 3
    return 1 if observation["collided"] or observation["depth"][48:, 43:85].min() < 0.7 else 0


class Explorer(GymNavigator):
    depth = pose = True  # as in gymnasium.make(..., depth=True, pose=True)

    def select_action(self, observation):
        return choose_action(observation)
