"""The goals that are sent to Nav2, and the interface of a client that sends them."""

from enum import Enum, auto
from typing import NamedTuple, Protocol

from eqa_core.motion import Pose


class NavigateGoal(NamedTuple):
    """A goal of navigate_to_pose."""

    pose: Pose  # in the odometry frame


class SpinGoal(NamedTuple):
    """A goal of spin."""

    angle: float  # radians, counter-clockwise


Goal = NavigateGoal | SpinGoal


class GoalState(Enum):
    ACTIVE = auto()  # sent, and without a result
    SUCCEEDED = auto()
    ABORTED = auto()
    CANCELLED = auto()


class GoalClient(Protocol):
    """Runs one goal at a time. No method blocks."""

    failure_message: str  # why Nav2 aborted the latest goal; empty if it did not say

    def send_goal(self, goal: Goal) -> None:
        """Start `goal`. The previous goal must no longer be active."""

    def cancel_goal(self) -> None:
        """Request that the latest goal ends, if it is active."""

    def get_goal_state(self) -> GoalState:
        """Return the latest goal's state. Raise EqaError if driving must not continue."""
