"""The state of a learned policy during one episode."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.motion import Action
from eqa_core.profile import Profile
from eqa_core.question import Question
from eqa_core.results import Decision, PerceptionMasks, View
from eqa_perception.backends import load_policy_perception
from eqa_perception.cell_grid import HEIGHT, WIDTH
from eqa_perception.frame_prediction import FramePrediction
from eqa_perception.policy_input import encode_prediction, reproject_to_default_height
from eqa_perception.question_encoder import tokenize_questions
from pemr_nav.path_encoder import PathEstimate, upsample_path_mask
from pemr_nav.policies.memory import encode_event
from pemr_nav.policies.policy import load_policy
from pemr_nav.policies.recall import get_votes


class PolicyRunner:
    def __init__(
        self, name: str, weights: Path | None, device: torch.device, profile: Profile
    ) -> None:
        self.device = device
        self._perception_model = load_policy_perception(profile, weights, device)
        self._camera_height = Camera.mount_height
        self.policy = load_policy(name, weights, device)
        self._question: tuple[Question, Tensor] | None = None
        self._memory = self.policy.create_memory(1)
        self._last_step: tuple[Tensor, Action] | None = None
        self._last_prediction: tuple[FramePrediction, Tensor, PathEstimate | None] | None = None

    @torch.inference_mode()
    def reset(self, question: Question, camera_height: float) -> None:
        """Start an episode for `question`; `camera_height` is in metres above the floor."""
        self._camera_height = camera_height
        question_embedding = self.policy.question_encoder(
            tokenize_questions([question]).to(self.device)
        )
        self._question = question, question_embedding
        self._memory = self.policy.create_memory(1)
        self._last_step = self._last_prediction = None

    @torch.inference_mode()
    def decide(self, view: View, collided: bool) -> Decision:
        """Return the most probable action for `view`; `collided` refers to the previous action."""
        if self._question is None:
            raise EqaError("The navigator has no question. Call reset(question) first.")
        question, question_embedding = self._question
        prediction = self._perception_model.predict_frame(
            replace(view, camera_height=self._camera_height)
        )
        if self._last_step:
            state, action = self._last_step
            event = torch.tensor([encode_event(action, collided)], device=self.device)
            self._memory = self._memory.append_step(state, event)

        policy_input = encode_prediction(prediction, question, self.device)
        output = self.policy(
            reproject_to_default_height(policy_input, self._camera_height),
            question_embedding,
            self._memory,
        )
        probabilities = output.logits[0].softmax(-1).cpu().numpy()
        action = Action(int(probabilities.argmax()))
        self._last_step, self._last_prediction = (
            (output.state, action),
            (prediction, policy_input, output.path),
        )
        if self.policy.config.core != "pemr":
            return Decision(action, probabilities=probabilities)
        votes = get_votes(output.state)[0]
        return Decision(
            action,
            tuple(Action(slot) for slot in output.state[0, 0].argmax(-1).tolist()),
            (votes.exp() * votes.any(-1, keepdim=True)).cpu().numpy(),
            probabilities,
        )

    @torch.inference_mode()
    def get_masks(self) -> PerceptionMasks | None:
        """Return the last frame's path mask, classes and depth, or None before the first frame."""
        if self._last_prediction is None:
            return None
        prediction, policy_input, path = self._last_prediction
        path_mask = torch.zeros(1, HEIGHT, WIDTH)
        if path:
            path_mask = upsample_path_mask(path, policy_input, self._camera_height)
        depth = np.exp(cast(np.ndarray, prediction.standardize().log_depth))
        return PerceptionMasks(path_mask[0].cpu().numpy(), prediction.segment_pixels(), depth)
