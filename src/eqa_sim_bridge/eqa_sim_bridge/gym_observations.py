"""The Gymnasium observation, and a navigator that gives it to a trained policy."""

import operator
from typing import Any

import cv2
import numpy as np
from gymnasium import spaces

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.labels import OBJECTS, ROOMS
from eqa_core.motion import Action, Pose
from eqa_core.question import PREPOSITIONS, QUESTION_KINDS, NavigationGoal, Question
from eqa_core.results import Decision, Navigator, Sensor, View

MAX_DEPTH_METRES = 20.0
MAX_OFFSET_METRES = 1000.0  # beyond the reach of any episode
QUESTION_PARTS = (QUESTION_KINDS, OBJECTS, (None, *ROOMS), (None, *PREPOSITIONS))

GymObservation = dict[str, Any]


def create_observation_space(width: int, height: int, depth: bool, pose: bool) -> spaces.Dict:
    """Return the space of `build_observation`, with the optional entries that are true."""
    space = spaces.Dict(
        rgb=spaces.Box(0, 255, (height, width, 3), np.uint8),
        question=spaces.MultiDiscrete([len(part) for part in QUESTION_PARTS]),
        collided=spaces.Discrete(2),
    )
    if depth:
        space["depth"] = spaces.Box(0, MAX_DEPTH_METRES, (height, width), np.float32)
    if pose:
        limits = np.array([MAX_OFFSET_METRES, MAX_OFFSET_METRES, np.pi], np.float32)
        space["pose"] = spaces.Box(-limits, limits)
    return space


def build_observation(
    rgb: np.ndarray, question: Question, collided: bool, depth: np.ndarray | None, pose: Pose | None
) -> GymObservation:
    """Return the observation. `pose` is relative to the episode's start; None omits an entry."""
    fields = question.kind, question.target, question.room, question.preposition
    observation: GymObservation = {
        "rgb": rgb,
        "question": np.array([*map(tuple.index, QUESTION_PARTS, fields)]),
        "collided": np.int64(collided),
    }
    if depth is not None:
        observation["depth"] = np.nan_to_num(depth).clip(0, MAX_DEPTH_METRES).astype(np.float32)
    if pose is not None:
        yaw = np.arctan2(np.sin(pose.yaw), np.cos(pose.yaw))
        observation["pose"] = np.array([pose.x, pose.y, yaw], np.float32)
    return observation


class GymNavigator(Navigator):
    """Runs a Gymnasium policy in `eqa eval`, `eqa ask` and the node: override `select_action`.

    Set the class attributes to the arguments that the training environment had.
    """

    width: int = Camera.width
    height: int = Camera.height
    depth: bool = False
    pose: bool = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        used = {Sensor.COLOR: True, Sensor.DEPTH: cls.depth, Sensor.ODOMETRY: cls.pose}
        cls.sensors = frozenset(sensor for sensor, is_used in used.items() if is_used)

    def reset_policy(self) -> None:
        """Clear the policy's recurrent state, if it has any, before an episode."""

    def select_action(self, observation: GymObservation) -> int:
        """Return the environment's action. An answer of `Eqa-v0` is taken as a stop."""
        raise EqaError(f"{type(self).__name__} does not implement `select_action`.")

    def reset(self, question: NavigationGoal, camera_height: float = Camera.mount_height) -> None:
        if not isinstance(question, Question) or question.subject.is_qualified or question.name:
            raise EqaError(
                f"A Gymnasium policy knows only EQA's four question kinds, got {question.text!r}."
            )
        if self.width * Camera.height != self.height * Camera.width:
            raise EqaError(
                f"The policy's images are {self.width}x{self.height}; a navigator's are 4:3."
            )
        self._goal = question
        self._start_pose: Pose | None = None
        self.reset_policy()

    def decide(self, view: View, collided: bool) -> Decision:
        size, depth, pose = (self.width, self.height), None, None
        if self.depth:
            if view.depth is None:
                raise EqaError("The policy has depth = True, but there is no depth camera.")
            depth = cv2.resize(view.depth, size, interpolation=cv2.INTER_NEAREST_EXACT)
        if self.pose:
            if view.pose is None:
                raise EqaError("The policy has pose = True, but there is no odometry.")
            self._start_pose = self._start_pose or view.pose
            pose = self._start_pose.relative_pose_to(view.pose)
        rgb = cv2.resize(view.rgb, size, interpolation=cv2.INTER_AREA)
        action = self.select_action(build_observation(rgb, self._goal, collided, depth, pose))
        try:
            return Decision(Action(min(operator.index(action), Action.STOP)))
        except (TypeError, ValueError):
            raise EqaError(
                f"`select_action` returned {action!r:.60}; expected an integer, 0 or more."
            ) from None
