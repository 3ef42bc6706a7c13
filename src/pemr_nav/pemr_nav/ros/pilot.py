"""Drives the episode state machine over ROS, from the question to the answer."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from rclpy.client import Client
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from eqa_core import EqaError
from eqa_core.episode_state import EpisodePhase, EpisodeState
from eqa_core.motion import Action
from eqa_core.observation import Observation
from eqa_core.question import AnyQuestion, Command, NavigationGoal, Request
from eqa_core.results import Answer, Decision, Evidence, Navigator
from eqa_core.ros.answers import from_answer_message, to_answer_fields
from eqa_core.ros.evidence import to_evidence_request
from eqa_core.ros.images import to_rgb_message
from eqa_interfaces.action import Ask
from pemr_nav.ros.polling import PollingTask, poll_until
from pemr_nav.ros.robot import RobotClient
from pemr_nav.ros.sensor_sync import SensorSynchronizer
from pemr_nav.ros.settings import NavigatorSettings
from pemr_nav.ros.visualization import Visualizer

MAX_RESULT_FRAMES = 8  # the bound of Ask.Result.frames


class EpisodeListener:
    """Callbacks for code in the navigator node's process. The defaults do nothing."""

    def on_decision(self, state: EpisodeState, decision: Decision) -> None:
        """Called before the decided action is commanded."""

    def on_evidence(self, state: EpisodeState, evidence: Evidence) -> None:
        """Called after the last move, before `evidence` is sent to the answerer."""


class EpisodeRunner:
    def __init__(
        self,
        navigator: Navigator,
        robot: RobotClient,
        sensors: SensorSynchronizer,
        answerer: Client,
        visualizer: Visualizer,
        settings: NavigatorSettings,
    ) -> None:
        self._navigator = navigator
        self._robot = robot
        self._sensors = sensors
        self._answerer = answerer
        self._visualizer = visualizer
        self._settings = settings
        self.listener = EpisodeListener()
        self.inference_seconds = 0.0  # of the latest decision

    def get_missing_dependencies(self) -> list[str]:
        """Return a description of each topic or service that an episode would wait for."""
        missing = self._robot.get_missing_dependencies()
        if not self._answerer.service_is_ready():
            missing.append("the answerer on eqa/answer_frames")
        return missing

    def run(
        self,
        question: Request,
        goal: NavigationGoal | Command,
        max_actions: int,
        on_feedback: Callable[[Ask.Feedback], None],
    ) -> PollingTask[Ask.Result]:
        """Return the episode's result. Raise TimeoutError on a timeout and EqaError on a fault."""
        robot, step_timeout = self._robot, self._settings.step_timeout
        yield from poll_until(
            lambda: not self.get_missing_dependencies(),
            self._settings.ready_timeout,
            lambda: (
                f"{' and '.join(self.get_missing_dependencies())}. "
                "Start the missing nodes in this namespace."
            ),
        )
        # The latest frame may predate a reset, or the last move of a cancelled question.
        observation, _ = yield from robot.execute_action(Action.STOP, step_timeout)
        observation = yield from self._synchronize(observation)
        state = EpisodeState(self._navigator, goal, observation, max_actions, keep_map=True)
        while state.phase is EpisodePhase.DECIDING:
            decision = self._decide(state, on_feedback)
            if decision.action == Action.STOP:
                break
            observation, collided = yield from robot.execute_action(decision.action, step_timeout)
            if state.has_actions_left:
                observation = yield from self._synchronize(observation)
            state.complete_move(observation, collided)
        else:
            self._visualizer.publish_step(state.view.rgb, robot.create_header(observation), None)
        robot.halt()
        evidence = state.get_evidence()
        self.listener.on_evidence(state, evidence)
        header = robot.create_header(observation)
        if isinstance(question, Command):
            frames = [to_rgb_message(view.rgb, header) for view in evidence.views]
            return to_ask_result(state.get_command_result(), frames)
        return (yield from self._request_answer(question, evidence, header))

    def _decide(self, state: EpisodeState, on_feedback: Callable[[Ask.Feedback], None]) -> Decision:
        collided, start_time = state.collided, time.monotonic()
        decision = state.decide()
        self.inference_seconds = time.monotonic() - start_time
        header = self._robot.create_header(state.observation)
        self._robot.publish_free_space(self._navigator, header, state.view)
        self._visualizer.publish_step(state.view.rgb, header, decision)
        self.listener.on_decision(state, decision)
        on_feedback(
            Ask.Feedback(
                step=len(state.actions),
                action=int(decision.action),
                fragment=[int(action) for action in decision.fragment],
                collided=collided,
            )
        )
        return decision

    def _synchronize(self, observation: Observation) -> PollingTask[Observation]:
        return self._sensors.synchronize(observation, self._robot.is_real)

    def _request_answer(
        self, question: AnyQuestion, evidence: Evidence, header: Header
    ) -> PollingTask[Ask.Result]:
        request = to_evidence_request(question.text, evidence, header)
        future = self._answerer.call_async(request)
        try:
            yield from poll_until(
                future.done,
                self._settings.answer_timeout,
                lambda: "the answerer. Check that it is running.",
            )
        finally:
            self._answerer.remove_pending_request(future)
        response = future.result()
        if not response.success:
            raise EqaError(f"The answerer failed: {response.message}")
        return to_ask_result(from_answer_message(response), request.frames)


def to_ask_result(answer: Answer, frames: Sequence[Image] = ()) -> Ask.Result:
    """Return the result with those of the answerer's `frames` that `answer` rests on."""
    # Without one attention weight per frame, the last frame stands for them.
    weights = (
        answer.attention
        if len(answer.attention) == len(frames)
        else np.arange(len(frames)) == len(frames) - 1
    )
    attended = [int(index) for index in np.argsort(weights)[::-1] if weights[index] > 0]
    cited = [each.frame for each in answer.evidence if each.frame in range(len(frames))]
    order = list(dict.fromkeys([*attended[:1], *cited, *attended]))[:MAX_RESULT_FRAMES]
    ranks: dict[int | None, int] = {index: rank for rank, index in enumerate(order)}
    detections = tuple(each._replace(frame=ranks.get(each.frame)) for each in answer.evidence)
    selected = [frames[index] for index in order if index is not None]
    return Ask.Result(
        outcome=Ask.Result.ANSWERED if answer.found else Ask.Result.NOT_FOUND,
        frame=selected[0] if selected else Image(),
        frames=selected,
        **to_answer_fields(replace(answer, evidence=detections)),
    )
