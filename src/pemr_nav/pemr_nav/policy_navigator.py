"""A navigator that runs a learned policy on RGB frames."""

from pathlib import Path
from typing import TYPE_CHECKING

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.profile import SIM_PROFILE, Profile
from eqa_core.question import NavigationGoal, TourQuestion
from eqa_core.results import Decision, Navigator, PerceptionMasks, Sensor, View

if TYPE_CHECKING:
    import torch


class PolicyNavigator(Navigator):
    """Only an instance imports PyTorch, so the registry of navigators loads without it."""

    sensors = frozenset({Sensor.COLOR})

    def __init__(
        self,
        name: str,
        weights: Path | None,
        device: "torch.device",
        profile: Profile = SIM_PROFILE,
    ) -> None:
        from pemr_nav.policy_runner import PolicyRunner

        self._runner = PolicyRunner(name, weights, device, profile)
        self.policy = self._runner.policy

    def reset(self, question: NavigationGoal, camera_height: float = Camera.mount_height) -> None:
        """Start an episode for `question`; `camera_height` is in metres above the floor."""
        if isinstance(question, TourQuestion):
            raise EqaError(question.free.unsupported_reason)
        if question.name:
            raise EqaError(
                f"{question.name!r} is not a known class. A search by name needs pemr-map."
            )
        if question.subject.is_qualified:
            raise EqaError(
                f"This navigator knows only classes and rooms. A search for "
                f"{question.subject.text!r} needs pemr-map."
            )
        self._runner.reset(question, camera_height)

    def decide(self, view: View, collided: bool) -> Decision:
        return self._runner.decide(view, collided)

    def get_masks(self) -> PerceptionMasks | None:
        return self._runner.get_masks()
