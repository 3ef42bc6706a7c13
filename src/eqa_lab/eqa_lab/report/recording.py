"""The data that a report, an animation or a bag shows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from eqa_core.motion import Pose
from eqa_core.question import Request
from eqa_core.results import Answer, Decision, MapSnapshot, PerceptionMasks

if TYPE_CHECKING:
    from eqa_sim_bridge.houses.model import House


@dataclass(frozen=True, eq=False)
class RecordedStep:
    """One decision, with the pose and the frame from before its action."""

    pose: Pose  # ORIGIN if it is unknown
    rgb: np.ndarray  # (H, W, 3) uint8
    decision: Decision
    collided: bool  # this step's action was blocked
    masks: PerceptionMasks | None


@dataclass(frozen=True, eq=False)
class AnswerRecording:
    """An answer, with its evidence."""

    navigator: str
    question: Request
    steps: list[RecordedStep]
    evidence_frames: list[np.ndarray]  # the answerer's input, in the order of Answer.attention
    answer: Answer


@dataclass(frozen=True, eq=False)
class MapRecording(AnswerRecording):
    """An answer from the map of a bag or a video."""

    map_snapshot: MapSnapshot | None
    trajectory: tuple[Pose, ...] = ()  # in the odometry frame


@dataclass(frozen=True, eq=False)
class EpisodeRecording(AnswerRecording):
    """A simulated episode."""

    house: "House"
    truth: str  # empty if the question has no unique answer
    target: int | None  # index into house.instances
    final_pose: Pose
    map_snapshot: MapSnapshot | None = None  # the navigator's final map
    map_warning: str = ""  # why the map file does not hold that map

    @property
    def route(self) -> list[Pose]:
        """The pose before each step, and then the final pose."""
        return [*(step.pose for step in self.steps), self.final_pose]

    @property
    def correct(self) -> bool:
        return self.answer.text == self.truth
