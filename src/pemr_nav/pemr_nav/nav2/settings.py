"""The navigator's parameters that select who drives, and how Nav2 is used."""

from dataclasses import dataclass

from eqa_core import EqaError

MOTION_MODES = ("base_driver", "nav2")
MAX_GOAL_TOLERANCE_METRES = 1.0


@dataclass(frozen=True)
class MotionSettings:
    motion: str = MOTION_MODES[0]
    goal_tolerance: float = 0.25  # metres; xy_goal_tolerance of Nav2's goal checker
    progress_timeout: float = 30.0  # seconds without motion, after which a goal has failed

    def __post_init__(self) -> None:
        if self.motion.lower() not in MOTION_MODES:
            raise EqaError(
                f"The parameter motion is {self.motion!r}; expected {' or '.join(MOTION_MODES)}."
            )
        if not 0 <= self.goal_tolerance <= MAX_GOAL_TOLERANCE_METRES:
            raise EqaError(
                f"The parameter goal_tolerance is {self.goal_tolerance}; "
                f"expected 0 to {MAX_GOAL_TOLERANCE_METRES:g} m."
            )
        if not self.progress_timeout > 0:
            raise EqaError(
                f"The parameter progress_timeout is {self.progress_timeout}; expected more than 0."
            )

    @property
    def uses_nav2(self) -> bool:
        return self.motion.lower() == "nav2"
