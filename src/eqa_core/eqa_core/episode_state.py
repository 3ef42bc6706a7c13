"""The episode state machine. It performs no I/O: the Python loop and the ROS node both drive it."""

from collections import deque
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from eqa_core.answer import STOPPED, Answer
from eqa_core.motion import Action
from eqa_core.observation import Observation
from eqa_core.question import Command, NavigationGoal
from eqa_core.results import (
    ANSWER_FRAME_COUNT,
    Decision,
    Evidence,
    Navigator,
    Sensor,
    View,
    adapt_navigator,
)


class EpisodePhase(Enum):
    DECIDING = auto()  # the next call is `decide`
    MOVING = auto()  # the next call is `complete_move`
    FINISHED = auto()  # after STOP, or after the last allowed move


class EpisodeState:
    """Alternates decisions and moves until the navigator stops or `max_actions` is reached."""

    def __init__(
        self,
        navigator: Navigator,
        goal: NavigationGoal | Command,
        observation: Observation,
        max_actions: int,
        keep_map: bool = False,
    ) -> None:
        """Start at `observation`. With `keep_map`, the navigator follows up its last episode."""
        self.actions: list[Action] = []
        self.collisions: list[bool] = []  # per action, whether it was blocked
        self._navigator, self._max_actions = adapt_navigator(navigator), max_actions
        self._last_frames: deque[np.ndarray] = deque(maxlen=ANSWER_FRAME_COUNT)
        self._set_observation(observation)
        self._is_idle = goal.kind == "stop" and not self._navigator.builds_map
        if not isinstance(goal, Command):
            start_navigator = self._navigator.follow_up if keep_map else self._navigator.reset
            start_navigator(goal, self.view.camera_height)
        elif not self._is_idle:
            if not keep_map:
                self._navigator.clear_map()
            self._navigator.start_command(goal, self.view.camera_height)

    @property
    def collided(self) -> bool:
        """Whether the most recent action was blocked."""
        return bool(self.collisions and self.collisions[-1])

    @property
    def has_actions_left(self) -> bool:
        return len(self.actions) < self._max_actions

    def decide(self) -> Decision:
        """Return the navigator's decision for the current view, and count its action."""
        self._require_phase(EpisodePhase.DECIDING)
        decision = Decision(Action.STOP)
        if not self._is_idle:
            decision = self._navigator.decide(self.view, self.collided)
        self.actions.append(decision.action)
        self.collisions.append(False)
        is_stop = decision.action == Action.STOP
        self.phase = EpisodePhase.FINISHED if is_stop else EpisodePhase.MOVING
        return decision

    def complete_move(self, observation: Observation, collided: bool) -> None:
        """Record the observation after the decided move, and whether the move was blocked."""
        self._require_phase(EpisodePhase.MOVING)
        self.collisions[-1] = collided
        self._set_observation(observation)

    def get_evidence(self) -> Evidence:
        """Return the navigator's evidence, or else the last ANSWER_FRAME_COUNT frames."""
        self._require_phase(EpisodePhase.FINISHED)
        return self._navigator.get_evidence() or Evidence.from_frames(self._last_frames)

    def get_command_result(self) -> Answer:
        """Return the outcome of an episode whose goal is a command."""
        self._require_phase(EpisodePhase.FINISHED)
        return Answer(STOPPED, 1.0, True) if self._is_idle else self._navigator.get_command_result()

    def _set_observation(self, observation: Observation) -> None:
        view = observation.view
        if Sensor.DEPTH not in self._navigator.sensors:
            view = replace(view, depth=None)
        if Sensor.ODOMETRY not in self._navigator.sensors:
            view = replace(view, pose=None)
        if view.scan and Sensor.SCAN not in self._navigator.sensors:
            view = replace(view, scan=None)
        self.observation = observation
        self.view: View = view
        self._last_frames.append(view.mask_invalid_pixels())
        self.phase = EpisodePhase.DECIDING if self.has_actions_left else EpisodePhase.FINISHED

    def _require_phase(self, expected: EpisodePhase) -> None:
        if self.phase is not expected:
            raise RuntimeError(f"The episode phase is {self.phase.name}; expected {expected.name}.")
