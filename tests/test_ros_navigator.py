"""The protocol between the real navigator node and a fault-injecting robot and answerer."""

import math
import signal
import sys

import numpy as np
import pytest

from ros_support import QUESTION, TIMEOUT_SECONDS, open_private_graph

# isort: split
from action_msgs.msg import GoalStatus
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry, Path
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Empty, Header, String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from eqa_core.camera import Camera
from eqa_core.camera_model import OPTICAL_FRAME
from eqa_core.image_decoding import read_rgb
from eqa_core.motion import Action, Pose
from eqa_core.results import Answer, Decision, Detection, Navigator, Sensor, TargetPose
from eqa_core.ros.answers import from_answer_message
from eqa_core.ros.geometry import (
    build_camera_info,
    build_camera_transforms,
    to_pose_message,
    to_stamp_message,
)
from eqa_core.ros.images import to_rgb_message
from eqa_core.ros.node import LATCHED_QOS
from eqa_interfaces.msg import MotionCommand, MotionResult
from eqa_interfaces.srv import AnswerFrames
from pemr_nav.ros.node import NavigatorNode

UNLIMITED_ACTIONS = 10**6


class ForwardNavigator(Navigator):
    """Always moves forward, and records its inputs."""

    stop_step = None

    def reset(self, question, camera_height):
        self.received = []

    def decide(self, view, collided):
        self.received.append((int(view.rgb[0, 0, 0]), collided))
        self.last_view = view
        stop = len(self.received) == self.stop_step
        return Decision(Action.STOP if stop else Action.FORWARD, (Action.FORWARD,) * 2)


class FakeRobot:
    """Pixel values encode the move count. Stamps start at the epoch, decades behind wall time."""

    def __init__(self, node):
        self.commands, self.executed_ids, self.move_count = [], set(), 0
        self.drop_first_attempt = self.late_frames = self.camera_disabled = self.ignore_commands = (
            False
        )
        self.encoding, self.fault = "rgb8", ""
        self.images = node.create_publisher(Image, "camera/image_raw", qos_profile_sensor_data)
        self.odometry = node.create_publisher(Odometry, "odom", 10)
        self.results = node.create_publisher(MotionResult, "eqa/command_result", 10)
        node.create_subscription(MotionCommand, "eqa/command", self.on_command, 10)
        self.infos = node.create_publisher(CameraInfo, "camera/camera_info", LATCHED_QOS)
        transforms = TFMessage(transforms=build_camera_transforms(Camera(), to_stamp_message(0)))
        node.create_publisher(TFMessage, "/tf_static", LATCHED_QOS).publish(transforms)
        node.create_timer(0.05, lambda: self.publish_sensors(self.move_count))

    def on_command(self, command):
        is_first_attempt = command not in self.commands
        self.commands.append(command)
        if self.ignore_commands or (is_first_attempt and self.drop_first_attempt):
            return
        if command.id not in self.executed_ids:
            self.executed_ids.add(command.id)
            self.move_count += command.action != Action.STOP
        self.publish_sensors(self.move_count + 100 if self.late_frames else self.move_count)
        stamp, collided = to_stamp_message(self.move_count), self.move_count == 2
        self.results.publish(
            MotionResult(id=command.id, frame_stamp=stamp, collided=collided, fault=self.fault)
        )

    def publish_sensors(self, frame_index):
        header = Header(stamp=to_stamp_message(frame_index), frame_id="odom")
        odometry = Odometry(header=header)
        odometry.pose.pose = to_pose_message(Pose(frame_index / 4, 0, 0))
        self.odometry.publish(odometry)
        if not self.camera_disabled:
            header = Header(stamp=header.stamp, frame_id=OPTICAL_FRAME)
            self.infos.publish(build_camera_info(Camera(3, 2), header))
            image = to_rgb_message(np.full((2, 3, 3), frame_index % 256), header)
            image.encoding = self.encoding
            self.images.publish(image)


class FakeAnswerer:
    def __init__(self, node):
        self.reply = {"success": True, "answer": "kitchen", "confidence": 0.75, "found": True}
        self.service = node.create_service(AnswerFrames, "eqa/answer_frames", self.answer)

    def answer(self, request, _):
        self.received = [int(read_rgb(image)[0, 0, 0]) for image in request.frames]
        attention = [1.0] + [0.0] * (len(self.received) - 1)
        return AnswerFrames.Response(attention=attention, **self.reply)


@pytest.fixture
def graph(monkeypatch):
    with open_private_graph() as graph:
        graph.policy = ForwardNavigator()
        monkeypatch.setattr("pemr_nav.ros.node.load_navigator", lambda *_, **__: graph.policy)
        graph.robot, graph.answerer = FakeRobot(graph.node), FakeAnswerer(graph.node)
        yield graph


def test_episode_reports_actions_feedback_and_last_frames(graph):
    graph.add_node(NavigatorNode)
    feedback = []
    result = graph.ask_question(
        max_actions=7, on_feedback=lambda message: feedback.append(message.feedback)
    )
    assert graph.policy.received == [(frame_index, frame_index == 2) for frame_index in range(7)]
    assert graph.answerer.received == [3, 4, 5, 6, 7]
    assert (result.outcome, result.answer, result.confidence) == ("answered", "kitchen", 0.75)
    assert list(result.actions) == [Action.FORWARD] * 7
    assert read_rgb(result.frame)[0, 0, 0] == 3
    assert [(f.step, f.collided) for f in feedback] == [(n, n == 3) for n in range(1, 8)]


@pytest.mark.parametrize("sensors", [{Sensor.COLOR}, {Sensor.COLOR, Sensor.ODOMETRY}, set(Sensor)])
def test_node_provides_only_declared_sensors(graph, sensors):
    graph.policy.sensors = frozenset(sensors)
    node = graph.add_node(NavigatorNode)
    graph.wait_until(graph.robot.odometry.get_subscription_count)
    graph.ask_question(max_actions=2)
    topics = {subscription.topic_name for subscription in node.subscriptions}
    assert (f"{graph.namespace}/camera/depth/image_raw" in topics) == (Sensor.DEPTH in sensors)
    assert (graph.policy.last_view.pose is not None) == (Sensor.ODOMETRY in sensors)


def test_stop_ends_episode_without_new_frame(graph):
    graph.add_node(NavigatorNode)
    graph.policy.stop_step = 3
    assert list(graph.ask_question().actions) == [Action.FORWARD, Action.FORWARD, Action.STOP]
    assert graph.answerer.received == [0, 1, 2]


def test_navigator_uses_frame_with_result_stamp(graph):
    graph.add_node(NavigatorNode)
    graph.robot.late_frames = True
    graph.ask_question(max_actions=4)
    assert graph.answerer.received == [0, 1, 2, 3, 4]


def test_lost_command_is_resent_with_same_id(graph):
    graph.add_node(NavigatorNode)
    graph.robot.drop_first_attempt = True
    assert graph.ask_question(max_actions=1).outcome == "answered"
    assert len(graph.robot.commands) >= 4
    assert len({command.id for command in graph.robot.commands}) == 2


def test_unobserved_target_returns_guess_as_not_found(graph):
    graph.add_node(NavigatorNode)
    graph.answerer.reply["found"] = False
    result = graph.ask_question(max_actions=1)
    assert (result.outcome, result.answer, result.found) == ("not_found", "not found", False)
    assert result.guess == "kitchen"


def test_unparsable_question_is_refused_without_motion(graph):
    graph.add_node(NavigatorNode)
    response = graph.wait_for_future(
        graph.send_goal("what color is the zeppelin?").get_result_async()
    )
    assert (response.status, response.result.outcome) == (GoalStatus.STATUS_ABORTED, "refused")
    assert "zeppelin" in response.result.message
    assert not graph.robot.commands


def test_second_goal_is_rejected_until_first_is_cancelled(graph, capfd):
    graph.add_node(NavigatorNode)
    first = graph.send_goal(max_actions=UNLIMITED_ACTIONS)
    graph.wait_until(lambda: graph.robot.move_count > 2)
    assert not graph.send_goal().accepted
    graph.create_publisher(String, "eqa/question").publish(String(data=QUESTION))
    graph.wait_until(lambda: "Ignoring" in capfd.readouterr().err)
    first.cancel_goal_async()
    response = graph.wait_for_future(first.get_result_async())
    assert (response.status, response.result.outcome) == (GoalStatus.STATUS_CANCELED, "cancelled")
    assert graph.ask_question(max_actions=1).outcome == "answered"
    assert graph.robot.move_count == len(response.result.actions) + 1


@pytest.mark.parametrize("interface", ["action", "topic"])
def test_stop_command_cancels_the_running_question(graph, interface):
    graph.add_node(NavigatorNode)
    answers = graph.record_messages(String, "eqa/answer", LATCHED_QOS)
    running = graph.send_goal(max_actions=UNLIMITED_ACTIONS)
    graph.wait_until(lambda: graph.robot.move_count > 2)
    if interface == "action":
        assert graph.ask_question("stop").outcome == "answered"
    else:
        graph.create_publisher(String, "eqa/question").publish(String(data="Stop!"))
    assert graph.wait_for_result(running).outcome == "cancelled"
    graph.wait_until(lambda: answers and answers[-1].data == "stopped")
    assert graph.ask_question("open the fridge").outcome == "refused"


def test_command_result_comes_from_the_navigator(graph):
    graph.policy.builds_map, graph.policy.stop_step = True, 3
    graph.policy.start_command = graph.policy.reset
    target = TargetPose((1.0, 2.0, 0.5), Pose(0.5, 0.0, 1.0))
    detection = Detection("sofa", 1, (0.25, 0.0, 0.5, 1.0), target.position, 0.0)
    arrival = Answer("arrived", 0.5, True, evidence=(detection,), target_pose=target)
    graph.policy.get_command_result = lambda: arrival
    graph.add_node(NavigatorNode)
    result = graph.ask_question("go to the sofa")
    received = from_answer_message(result)
    assert (result.outcome, received.text, graph.robot.move_count) == ("answered", "arrived", 2)
    assert received.target_pose.view_pose == pytest.approx(target.view_pose)
    assert received.evidence[0]._replace(frame=1) == detection
    assert read_rgb(result.frames[received.evidence[0].frame])[0, 0, 0] == 1


def test_heartbeat_requires_active_question_and_fresh_frames(graph):
    graph.add_node(NavigatorNode, step_timeout=600)
    heartbeats = graph.record_messages(Empty, "eqa/heartbeat")

    def is_heartbeat_active():
        graph.spin_for(0.2)
        heartbeats.clear()
        graph.spin_for(0.4)
        return bool(heartbeats)

    assert not is_heartbeat_active()
    goal = graph.send_goal(max_actions=UNLIMITED_ACTIONS)
    graph.wait_until(lambda: len(heartbeats) > 2)
    graph.robot.camera_disabled = True
    graph.spin_for(0.2)
    assert not is_heartbeat_active()
    graph.robot.camera_disabled = False
    graph.wait_until(lambda: heartbeats)
    assert graph.call_service(Trigger, "eqa/stop").success
    assert graph.wait_for_result(goal).outcome == "cancelled"
    assert not is_heartbeat_active()


def test_answer_topic_is_latched_and_cleared_by_next_question(graph):
    graph.add_node(NavigatorNode, max_actions=2)
    graph.ask_question()
    answers = graph.record_messages(String, "eqa/answer", LATCHED_QOS)
    graph.wait_until(lambda: answers)
    graph.robot.ignore_commands, graph.answerer.reply["answer"] = True, "garage"
    graph.create_publisher(String, "eqa/question").publish(String(data="where is the couch"))
    graph.wait_until(lambda: len(answers) == 2)
    graph.robot.ignore_commands = False
    graph.wait_until(lambda: len(answers) == 3)
    assert [answer.data for answer in answers] == ["kitchen", "", "garage"]


def test_ready_timeout_names_missing_dependencies_without_clock():
    with open_private_graph() as graph:
        graph.add_node(NavigatorNode, navigator="forward", ready_timeout=0.2, use_sim_time=True)
        result = graph.ask_question()
    assert result.outcome == "timeout"
    for name in ("camera/image_raw", "eqa/command", "eqa/answer_frames"):
        assert name in result.message


def test_node_runs_a_navigator_named_as_module_and_class():
    with open_private_graph() as graph:
        graph.robot, graph.answerer = FakeRobot(graph.node), FakeAnswerer(graph.node)
        graph.add_node(NavigatorNode, navigator=f"{__name__}:ForwardNavigator")
        result = graph.ask_question(max_actions=2)
    assert (result.outcome, list(result.actions)) == ("answered", [Action.FORWARD] * 2)


def test_unresponsive_base_times_out(graph):
    graph.add_node(NavigatorNode, step_timeout=0.2)
    graph.robot.ignore_commands = True
    result = graph.ask_question()
    assert result.outcome == "timeout"
    assert "eqa/command" in result.message


def test_unresponsive_answerer_times_out(graph):
    graph.add_node(NavigatorNode, answer_timeout=0.2)
    graph.answerer.service.callback_group = type(graph.answerer.service.callback_group)()
    graph.answerer.service.callback_group.can_execute = lambda _: False
    result = graph.ask_question(max_actions=1)
    assert result.outcome == "timeout"
    assert "answerer" in result.message


def test_fault_ends_question_and_node_survives(graph):
    graph.add_node(NavigatorNode, max_actions=1)

    def ask_for_fault():
        result = graph.ask_question()
        assert (result.outcome, result.answer) == ("fault", "")
        return result.message

    graph.answerer.reply["confidence"] = math.nan
    assert "not finite" in ask_for_fault()
    graph.answerer.reply = {"success": False, "message": "out of memory"}
    assert "out of memory" in ask_for_fault()
    graph.robot.fault = "wheel lifted"
    assert "wheel lifted" in ask_for_fault()
    graph.robot.fault, graph.policy.reset = "", lambda *_: 1 / 0
    assert "ZeroDivisionError" in ask_for_fault()


def test_malformed_frame_is_dropped_with_diagnostic(graph):
    graph.add_node(NavigatorNode)
    graph.robot.encoding = "jpeg2000"
    reports = graph.record_messages(DiagnosticArray, "/diagnostics")
    graph.wait_until(lambda: any("jpeg2000" in report.status[0].message for report in reports))
    graph.robot.encoding = "rgb8"
    assert graph.ask_question(max_actions=1).outcome == "answered"


def test_route_and_fragment_follow_odometry(graph):
    graph.add_node(NavigatorNode)
    graph.policy.stop_step = 4
    routes = graph.record_messages(Path, "eqa/route", LATCHED_QOS)
    fragments = graph.record_messages(Path, "eqa/fragment", LATCHED_QOS)
    graph.ask_question()

    def get_x_coordinates(paths):
        return paths and [pose.pose.position.x for pose in paths[-1].poses]

    graph.wait_until(lambda: get_x_coordinates(fragments) == [0.75, 1.0, 1.25])
    graph.wait_until(lambda: get_x_coordinates(routes)[-1:] == [0.75])
    assert get_x_coordinates(routes) == [0, 0.25, 0.5, 0.75]


def test_navigator_sigint_cancels_question_before_exit(graph):
    navigator = graph.start_node("navigator", navigator="forward", max_actions=UNLIMITED_ACTIONS)
    graph.wait_until_healthy("navigator")
    response = graph.send_goal().get_result_async()
    graph.wait_until(lambda: graph.robot.move_count > 3)
    navigator.send_signal(signal.SIGINT)
    result = graph.wait_for_future(response).result
    assert (result.outcome, result.message) == ("cancelled", "The navigator was shut down.")
    assert navigator.wait(TIMEOUT_SECONDS) == 0


def start_client(graph):
    code = "import sys, eqa_lab.ros as r; print(r.ask_running_stack(*sys.argv[1:]).answer.text)"
    return graph.start_process([sys.executable, "-c", code, "where is the fridge", graph.namespace])


def test_client_process_prints_only_answer(graph):
    graph.add_node(NavigatorNode, max_actions=3)
    client = start_client(graph)
    graph.wait_until(lambda: client.poll() is not None)
    assert client.communicate()[0] == "kitchen\n"


def test_client_sigint_cancels_question(graph):
    navigator = graph.add_node(
        NavigatorNode, max_actions=UNLIMITED_ACTIONS, step_timeout=TIMEOUT_SECONDS
    )
    client = start_client(graph)
    graph.wait_until(lambda: graph.robot.move_count > 3)
    graph.robot.ignore_commands = True
    client.send_signal(signal.SIGINT)
    graph.wait_until(lambda: client.poll() is not None)
    assert "KeyboardInterrupt" in client.communicate()[1]
    assert navigator.get_health().values["last outcome"].startswith("cancelled")
