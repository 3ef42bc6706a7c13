"""The navigator node: accepts one question at a time and reports each outcome."""

import time
import traceback
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.qos import QoSProfile
from rclpy.task import Future
from std_msgs.msg import Empty, String
from std_srvs.srv import Trigger

from eqa_core import EqaError
from eqa_core.answer import STOPPED, Answer
from eqa_core.profile import Profile
from eqa_core.requests import get_navigation_goal, is_stop_command, read_request
from eqa_core.results import adapt_navigator
from eqa_core.ros.cameras import subscribe_transforms
from eqa_core.ros.clock import make_timeout_clock
from eqa_core.ros.node import LATCHED_QOS, EqaNode, HealthStatus, parse_optional_path
from eqa_core.transform_tree import CameraSettings
from eqa_interfaces.action import Ask
from eqa_interfaces.msg import Question
from eqa_interfaces.srv import AnswerFrames
from eqa_perception.devices import configure_threads, resolve_device
from eqa_perception.language import LanguageModelError
from eqa_perception.language.rewriting import needs_rewrite, resolve_question
from pemr_nav.navigators import load_navigator
from pemr_nav.ros.map_keeper import MapKeeper
from pemr_nav.ros.nav2_robot import create_robot_client
from pemr_nav.ros.pilot import EpisodeRunner, to_ask_result
from pemr_nav.ros.polling import PollingTask, run_in_thread
from pemr_nav.ros.sensor_sync import SensorSynchronizer
from pemr_nav.ros.settings import FootprintSettings, NavigatorSettings
from pemr_nav.ros.visualization import Visualizer

HEARTBEAT_PERIOD_SECONDS = 0.1
# Together with the base driver's heartbeat timeout, a camera outage stops the base within 0.5 s.
HEARTBEAT_MAX_FRAME_AGE_SECONDS = 0.1
FEEDBACK_QUEUE_SIZE = 100
WARNING_THROTTLE_SECONDS = 5.0


@dataclass
class ActiveQuestion:
    question: str
    task: PollingTask[Ask.Result]
    goal: ServerGoalHandle | None  # None for a question from a topic
    result_future: Future
    actions: list[int] = field(default_factory=list)


class NavigatorNode(EqaNode):
    _server: ActionServer | None = None  # rclpy also destroys a node that failed to start

    def __init__(self, **options: Any) -> None:
        super().__init__("navigator", **options)
        self._settings = settings = self.read_settings(NavigatorSettings)
        self._device = resolve_device(settings.device)
        self._profile, weights = self.read_settings(Profile), parse_optional_path(settings.weights)
        configure_threads(self._profile)
        transforms = subscribe_transforms(self, self.read_settings(CameraSettings))
        robot_config = self.read_settings(FootprintSettings).to_robot_config()
        self.navigator = navigator = adapt_navigator(
            load_navigator(
                settings.navigator,
                weights,
                settings.device,
                settings.seed,
                self._profile,
                robot_config,
                use_thread=True,
                max_memory_age=settings.max_memory_age,
            )
        )
        self._active: ActiveQuestion | None = None
        self._last_result = Ask.Result()
        self._read_time, self._heartbeat_times = make_timeout_clock(self), (0.0, 0.0)
        self._robot = create_robot_client(self, navigator, settings, transforms, self._on_event)
        self._sensors = SensorSynchronizer(
            self,
            settings,
            navigator.sensors,
            transforms,
            self._robot.camera.clock,
            self._on_sensor_reading,
        )
        self._visualizer = Visualizer(self, self._sensors, navigator)
        self.map_keeper = MapKeeper(
            self,
            navigator,
            self._robot,
            self._sensors,
            settings.map_file,
            self._profile.profile,
            self._visualizer.mark_map_changed,
        )
        answerer = self.create_client(AnswerFrames, "eqa/answer_frames")
        self.episode_runner = EpisodeRunner(
            navigator, self._robot, self._sensors, answerer, self._visualizer, settings
        )

        self._answer_publisher = self.create_publisher(String, "eqa/answer", LATCHED_QOS)
        self._heartbeat_publisher = self.create_publisher(Empty, "eqa/heartbeat", 1)
        self.create_subscription(
            String, "eqa/question", lambda message: self._on_question(message.data, 0), 10
        )
        self.create_subscription(
            Question,
            "eqa/first_question",
            lambda message: self._on_question(message.question, message.max_actions),
            LATCHED_QOS,
        )
        self.create_service(Trigger, "eqa/stop", self._on_stop)
        self.create_service(Trigger, "eqa/reset", self._on_reset)
        self._server = ActionServer(
            self,
            Ask,
            "eqa/ask",
            execute_callback=lambda _: None,  # _on_goal supplies one per goal
            goal_callback=self._check_goal,
            handle_accepted_callback=self._on_goal,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
            feedback_pub_qos_profile=QoSProfile(depth=FEEDBACK_QUEUE_SIZE),
        )
        self.create_steady_timer(HEARTBEAT_PERIOD_SECONDS, self._on_event)
        self.get_logger().info(
            f"Ready: {settings.navigator} ({self._profile.profile}) on {self._device}"
        )
        self._first_question = settings.first_question

    def get_health(self) -> HealthStatus:
        values = {
            "device": self._device,
            "question": self._active.question if self._active else "",
            "last outcome": f"{self._last_result.outcome} {self._last_result.message}".strip(),
            **self._robot.get_diagnostics(),
            **self._sensors.get_diagnostics(),
            "decision time (s)": self.episode_runner.inference_seconds,
            **self.navigator.get_diagnostics(),
            **self.map_keeper.get_diagnostics(),
        }
        missing = " and ".join(self.episode_runner.get_missing_dependencies())
        map_fault = values.get("map fault")
        return HealthStatus(
            values,
            (missing and f"Waiting for {missing}")
            or self._robot.camera.last_error
            or self._sensors.scan_error
            or self.map_keeper.warning
            or (f"The map cannot be trusted: {map_fault}." if map_fault else ""),
        )

    def prepare_shutdown(self) -> None:
        self._abort_question(Ask.Result.CANCELLED, "The navigator was shut down.")

    def is_ready_to_exit(self) -> bool:
        return self._robot.is_halted

    def prepare_suspend(self) -> None:
        """End the question, which stops the base, before Ctrl-Z suspends the process."""
        self._abort_question(Ask.Result.CANCELLED, "The navigator was suspended.")

    def destroy_node(self) -> None:
        if self._server:
            self._server.destroy()
            self._robot.destroy_clients()
            self.map_keeper.close()
        super().destroy_node()

    def _check_goal(self, request: Ask.Goal) -> GoalResponse:
        is_accepted = not self._active or is_stop_command(request.question)
        return GoalResponse.ACCEPT if is_accepted else GoalResponse.REJECT

    def _on_goal(self, goal: ServerGoalHandle) -> None:
        active = self._start_question(goal.request.question, goal.request.max_actions, goal)

        async def await_result(_: ServerGoalHandle) -> Ask.Result:
            result = await active.result_future
            if result.outcome in (Ask.Result.ANSWERED, Ask.Result.NOT_FOUND):
                goal.succeed()
            elif goal.is_cancel_requested:
                goal.canceled()
            else:
                goal.abort()
            return result

        goal.execute(await_result)
        self._resume_question()

    def _on_question(self, text: str, max_actions: int) -> None:
        if self._active and not is_stop_command(text):
            self.get_logger().warning(
                f'Ignoring "{text}": still answering "{self._active.question}". Call eqa/stop.',
                throttle_duration_sec=WARNING_THROTTLE_SECONDS,
            )
            return
        self._start_question(text, max_actions, None)
        self._resume_question()

    def _on_stop(self, _: Trigger.Request, __: Trigger.Response) -> Trigger.Response:
        message = "Stopped." if self._active else "No question was running."
        self._abort_question(Ask.Result.CANCELLED, "Stopped through eqa/stop.")
        return Trigger.Response(success=True, message=message)

    def _on_reset(self, _: Trigger.Request, __: Trigger.Response) -> Trigger.Response:
        if self._active:
            return Trigger.Response(success=False, message="A question is running. Call eqa/stop.")
        try:
            return Trigger.Response(success=True, message=self.map_keeper.clear_map())
        except EqaError as error:
            return Trigger.Response(success=False, message=str(error))

    def _on_sensor_reading(self) -> None:
        self._visualizer.publish_pending_fragment()
        self._resume_question()

    def _on_event(self) -> None:
        if question := self._first_question:  # deferred until the node has an executor
            self._first_question = ""
            self._on_question(question, 0)
        self._publish_heartbeat()  # first, because a decision blocks the executor
        self._resume_question()

    def _publish_heartbeat(self) -> None:
        # Under use_sim_time, either clock may be the faster one.
        times = time.monotonic(), self._read_time()
        elapsed = max(now - last for now, last in zip(times, self._heartbeat_times, strict=True))
        is_due = elapsed > HEARTBEAT_PERIOD_SECONDS / 2
        if self._robot.camera.age < HEARTBEAT_MAX_FRAME_AGE_SECONDS and is_due and self._active:
            self._heartbeat_publisher.publish(Empty())
            self._heartbeat_times = times

    def _start_question(
        self, text: str, max_actions: int, goal: ServerGoalHandle | None
    ) -> ActiveQuestion:
        self._abort_question(Ask.Result.CANCELLED, "Stopped by a command.")
        self.get_logger().info(f"Question: {text}")
        self._answer_publisher.publish(String())
        self._visualizer.start_episode(text)
        task = self._run_question(text, max_actions or self._settings.max_actions)
        self._active = ActiveQuestion(text, task, goal, Future(executor=self.executor))
        return self._active

    def _run_question(self, text: str, max_actions: int) -> PollingTask[Ask.Result]:
        if is_stop_command(text):  # needs no camera, base or answerer
            self._robot.halt()
            return to_ask_result(Answer(STOPPED, 1.0, True))
        try:
            question = read_request(self._profile, text, self.navigator.builds_map)
            if needs_rewrite(question, self._profile):
                question = yield from run_in_thread(
                    partial(resolve_question, question, self._profile)
                )
            navigation_goal = get_navigation_goal(question)
        except LanguageModelError as error:
            return Ask.Result(outcome=Ask.Result.FAULT, message=str(error))
        except EqaError as error:
            return Ask.Result(outcome=Ask.Result.REFUSED, message=str(error))
        return (
            yield from self.episode_runner.run(
                question, navigation_goal, max_actions, self._on_feedback
            )
        )

    def _on_feedback(self, feedback: Ask.Feedback) -> None:
        if active := self._active:
            active.actions.append(feedback.action)
            if active.goal:
                active.goal.publish_feedback(feedback)

    def _resume_question(self) -> None:
        if self._active is None:
            self.map_keeper.map_latest_frame()
            return
        if self._active.goal and self._active.goal.is_cancel_requested:
            self._abort_question(Ask.Result.CANCELLED, "The goal was cancelled.")
            return
        try:
            next(self._active.task)
        except StopIteration as finished:
            self._publish_result(self._active, finished.value)
        except TimeoutError as error:
            self._abort_question(Ask.Result.TIMEOUT, str(error))
        except EqaError as error:
            self._abort_question(Ask.Result.FAULT, str(error))
        except Exception as error:  # the caller must get an outcome, whatever a model raises
            self.get_logger().error(traceback.format_exc())
            self._abort_question(Ask.Result.FAULT, f"The navigator failed: {error!r}")

    def _abort_question(self, outcome: str, message: str) -> None:
        if self._active:
            self._active.task.close()
            self._robot.halt()
            self._publish_result(self._active, Ask.Result(outcome=outcome, message=message))

    def _publish_result(self, active: ActiveQuestion, result: Ask.Result) -> None:
        self._active, self._last_result = None, result
        result.actions = active.actions
        if result.answer:
            self._answer_publisher.publish(String(data=result.answer))
            summary = f"{result.answer} ({result.confidence:.0%}) {result.message}".strip()
            self.get_logger().info(f"Answer after {len(active.actions)} actions: {summary}")
        else:
            summary = f"{result.outcome}: {result.message}"
            self.get_logger().warning(f"No answer, {summary}")
        self._visualizer.publish_caption(f"{active.question}\n{summary}")
        active.result_future.set_result(result)
        self.map_keeper.finish_episode()
