"""Serves eqa/answer_frames."""

import time
from dataclasses import dataclass
from typing import Any

from eqa_core import EqaError
from eqa_core.profile import Profile
from eqa_core.ros.answers import to_answer_fields
from eqa_core.ros.evidence import from_evidence_request
from eqa_core.ros.node import EqaNode, HealthStatus, parse_optional_path
from eqa_interfaces.srv import AnswerFrames
from eqa_perception.devices import configure_threads, resolve_device
from eqa_qa_node.answerer import AnswererRouter


@dataclass(frozen=True)
class AnswererSettings:
    weights: str = ""  # a directory like models/; empty selects the shipped weights
    device: str = "auto"


class AnswererNode(EqaNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("answerer", **options)
        settings = self.read_settings(AnswererSettings)
        self._device = resolve_device(settings.device)
        self._profile, weights = self.read_settings(Profile), parse_optional_path(settings.weights)
        configure_threads(self._profile)
        self._answerer = AnswererRouter(weights, settings.device, self._profile)
        self._answerer.load_models()
        self._inference_seconds = 0.0
        self._last_error = ""
        self.create_service(AnswerFrames, "eqa/answer_frames", self._on_request)
        self.get_logger().info(f"Ready on {self._device}")

    def get_health(self) -> HealthStatus:
        return HealthStatus(
            {"device": self._device, "inference time (s)": self._inference_seconds},
            self._last_error,
        )

    def _on_request(
        self, request: AnswerFrames.Request, _: AnswerFrames.Response
    ) -> AnswerFrames.Response:
        start_time = time.monotonic()
        try:
            evidence = from_evidence_request(request)
            question = self._profile.read(request.question)
            fields = to_answer_fields(self._answerer.answer(question, evidence))
        except (EqaError, RuntimeError) as error:  # torch raises RuntimeError, e.g. on GPU OOM
            self._last_error = str(error)
            return AnswerFrames.Response(success=False, message=self._last_error)
        self._inference_seconds, self._last_error = time.monotonic() - start_time, ""
        return AnswerFrames.Response(success=True, **fields)
