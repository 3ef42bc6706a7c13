"""Compares the three real nodes with the in-process episode."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from ros_support import HOUSE, QUESTION, TIMEOUT_SECONDS, interrupt_process, open_private_graph

# isort: split
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Pose
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import Image
from std_msgs.msg import String
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from eqa_core import EqaError
from eqa_core.episode import get_action_limit
from eqa_core.motion import Action
from eqa_core.ros.answers import from_answer_message
from eqa_core.ros.isolation import FIRST_QUESTION_REMAP, build_remap_arguments
from eqa_core.ros.node import LATCHED_QOS
from eqa_core.weights import get_default_weights_directory
from eqa_interfaces.srv import AnswerFrames, ResetSim
from eqa_lab.episode_recording import record_episode
from eqa_lab.rollout import run_episode
from eqa_lab.ros import ask_over_ros, ask_running_stack
from eqa_qa_node.answerer import AnswererRouter
from eqa_qa_node.ros.node import AnswererNode
from eqa_sim_bridge.episodes import prepare_episode
from eqa_sim_bridge.ros.node import SimNode
from pemr_nav.navigators import load_navigator
from pemr_nav.ros.node import NavigatorNode

RVIZ_CONFIG_PATH = Path(__file__).parents[1] / "launch" / "eqa.rviz"


@pytest.fixture(scope="module")
def weights():
    return get_default_weights_directory()


def run_in_process(weights, seed=0, navigator="pemr-map"):
    episode = prepare_episode(HOUSE, QUESTION, "30", seed)
    models = load_navigator(navigator, weights, "cpu", seed), AnswererRouter(weights, "cpu")
    return run_episode(episode, *models, get_action_limit("30"))


def is_same_answer(first, second):
    """Allow for rounding: poses are transmitted as quaternions."""
    numbers = [(answer.confidence, *answer.attention) for answer in (first, second)]
    is_same_text = (first.text, first.found) == (second.text, second.found)
    return is_same_text and numbers[0] == pytest.approx(numbers[1], abs=1e-4)


def test_three_processes_match_in_process_episode(weights):
    first, second = run_in_process(weights), run_in_process(weights, seed=1)
    with open_private_graph() as graph:
        answers = graph.record_messages(String, "eqa/answer", LATCHED_QOS)
        masks = graph.record_messages(Image, "eqa/path_mask", LATCHED_QOS)
        reports = graph.record_messages(DiagnosticArray, "/diagnostics")
        graph.get_client(ResetSim, "sim/reset")
        graph.get_client(Trigger, "eqa/reset")
        remaps = build_remap_arguments(graph.namespace, FIRST_QUESTION_REMAP)
        models = {"weights": weights, "device": "cpu"}
        nodes = [
            graph.start_node("sim", *remaps, house=HOUSE, question=QUESTION),
            graph.start_node("navigator", *remaps, step_timeout=TIMEOUT_SECONDS, **models),
            graph.start_node("answerer", *remaps, **models),
        ]
        graph.wait_until(lambda: any(a.data for a in answers) or any(n.poll() for n in nodes))
        assert answers[-1].data == first.answer.text

        assert graph.call_service(ResetSim, "sim/reset", question=QUESTION, seed=1).success
        assert graph.call_service(Trigger, "eqa/reset").success  # or it relocalises on its map
        result = graph.ask_question(max_actions=get_action_limit("30"))
        assert list(result.actions) == list(second.actions)
        assert is_same_answer(from_answer_message(result), second.answer)
        assert result.outcome == ("answered" if second.answer.found else "not_found")

        assert graph.wait_until(lambda: masks)[0].encoding == "rgb8"
        names = {f"{graph.namespace}/{name}" for name in ("sim", "navigator", "answerer")}
        graph.wait_until(lambda: names <= {report.status[0].name for report in reports})
        check_topics(graph)
        for node in nodes:
            status, output, errors = interrupt_process(node)
            assert (status, output) == (0, ""), errors
            assert "Traceback" not in errors


def check_topics(graph):
    def get_topic_names(listing, node):
        return {
            name.removeprefix(f"{graph.namespace}/") for name, _ in listing(node, graph.namespace)
        }

    published = set()
    for node in ("sim", "navigator", "answerer"):
        published |= get_topic_names(graph.node.get_publisher_names_and_types_by_node, node)
    assert not published & {"cmd_vel", "eqa/command", "eqa/heartbeat", "/tf", "/tf_static"}

    # No ground truth reaches the models.
    list_subscriptions = graph.node.get_subscriber_names_and_types_by_node
    assert get_topic_names(list_subscriptions, "answerer") <= {"/parameter_events"}
    assert get_topic_names(list_subscriptions, "navigator") - {"/parameter_events"} == {
        "camera/image_raw",
        "camera/camera_info",
        "camera/depth/image_raw",
        "camera/depth/camera_info",
        "tf_static",
        "tf",
        "scan",
        "map",  # of AMCL or slam_toolbox; the simulator publishes none
        "odom",
        "eqa/question",
        "sim/command_result",
        "sim/first_question",
        "sim/drivable_area",
        "sim/move_goal",
    }
    assert not published & {"sim/drivable_area", "sim/move_goal"}  # only a base driver has these

    for display in yaml.safe_load(RVIZ_CONFIG_PATH.read_text())["Visualization Manager"][
        "Displays"
    ]:
        if topic := display.get("Topic"):
            (source,) = graph.node.get_publishers_info_by_topic(
                f"{graph.namespace}/{topic['Value']}"
            )
            assert source.topic_type.split("/")[-1] in (
                display["Class"].split("/")[1],
                "OccupancyGrid",
            )
            durability = topic["Durability Policy"].upper().replace(" ", "_")
            assert source.qos_profile.durability.name == durability


@pytest.mark.parametrize("navigator", ["pemr-map", "pemr", "random"])
def test_single_process_stack_matches_in_process_episode_silently(weights, navigator, capfd):
    expected = run_in_process(weights, 2, navigator)
    run = ask_over_ros(HOUSE, "Where's the fridge?", "30", 2, navigator, weights, "cpu")
    assert (run.question, run.episode.truth) == (QUESTION, "kitchen")
    assert run.actions == list(expected.actions)
    assert is_same_answer(run.answer, expected.answer)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("navigator", ["pemr-map", "forward"])
def test_ros_recording_runs_once_and_matches_in_process_recording(navigator, monkeypatch):
    expected = record_episode(HOUSE, QUESTION, navigator, device="cpu")
    monkeypatch.setattr("eqa_lab.episode_recording.Agent", None)  # fails if loaded a second time
    actual = record_episode(HOUSE, QUESTION, navigator, device="cpu", ros=True)
    assert actual.route == expected.route
    assert is_same_answer(actual.answer, expected.answer)
    assert np.array_equal(actual.evidence_frames, expected.evidence_frames)
    for step, expected_step in zip(actual.steps, expected.steps, strict=True):
        assert step.collided == expected_step.collided
        assert step.decision.fragment == expected_step.decision.fragment
        assert np.array_equal(step.rgb, expected_step.rgb)
        assert (step.masks is None) == (expected_step.masks is None)
        assert step.masks is None or np.array_equal(step.masks.classes, expected_step.masks.classes)
    if navigator == "forward":
        assert any(step.collided for step in actual.steps)
    else:
        assert np.mean(actual.map_snapshot.cells == expected.map_snapshot.cells) > 0.999


def test_map_persists_across_questions_until_reset():
    with open_private_graph() as graph:
        maps = graph.record_messages(OccupancyGrid, "eqa/map", LATCHED_QOS)
        labels = graph.record_messages(MarkerArray, "eqa/map_labels", LATCHED_QOS)
        sim = graph.add_node(SimNode, house=HOUSE, question=QUESTION)
        graph.add_node(NavigatorNode)
        graph.add_node(AnswererNode)
        first = graph.ask_question()
        assert (first.outcome, first.answer, first.frame.width) == ("answered", "kitchen", 128)
        graph.wait_until(
            lambda: labels and any("refrigerator" in m.text for m in labels[-1].markers)
        )

        # Cells that the map marks as free are free in the ground truth.
        grid, floor = maps[-1], sim.episode.world.floor_grid
        rows, columns = np.nonzero(np.reshape(grid.data, (grid.info.height, -1)) == 0)
        corner, cell = grid.info.origin.position, grid.info.resolution
        positions = (np.column_stack([columns, rows]) + 0.5) * cell + (corner.x, corner.y)
        assert floor.blocked[floor.to_cell_indices(positions)].mean() < 0.1

        follow_up = graph.ask_question("what color is the fridge")
        assert (list(follow_up.actions), follow_up.found) == ([Action.STOP], True)
        # An existence question needs a view from the object's own room.
        assert graph.ask_question("go to the kitchen").found
        assert graph.ask_question("go to the fridge").found
        assert list(graph.ask_question("is there a fridge?").actions) == [Action.STOP]
        assert graph.call_service(Trigger, "eqa/reset").success
        graph.wait_until(lambda: list(maps[-1].data) == [-1])
        assert len(graph.ask_question("what color is the sofa").actions) > 1


@pytest.mark.parametrize(
    ("invalid_options", "cause"),
    [
        ({"question": "where is the zeppelin"}, "zeppelin"),
        ({"house": "missing.json"}, "missing.json"),
        ({"navigator": "teleport"}, "teleport"),
        ({"weights": Path("nowhere")}, "nowhere"),
    ],
)
def test_invalid_option_raises_single_error(weights, invalid_options, cause, capfd):
    with pytest.raises(EqaError, match=cause):
        ask_over_ros(**{"house": HOUSE, "question": QUESTION, "weights": weights} | invalid_options)
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_node_startup_failure_exits_with_cause(weights):
    with open_private_graph() as graph:
        node = graph.start_node("navigator", weights=weights, device="cuda")
        _, errors = node.communicate(timeout=TIMEOUT_SECONDS)
    assert node.returncode == 2
    assert "cuda" in errors.lower()
    assert "Traceback" not in errors


def test_answerer_rejects_invalid_requests(weights):
    with open_private_graph() as graph:
        graph.add_node(AnswererNode, weights=str(weights))
        for fields, cause in (
            ({}, "no frames"),
            ({"frames": [Image(encoding="16UC1")]}, "16UC1"),
            ({"frames": [Image()], "poses": [Pose()] * 2}, "one for each"),
            ({"frames": [Image()], "searched": 2.0}, "from 0 to 1"),
        ):
            reply = graph.call_service(
                AnswerFrames, "eqa/answer_frames", question=QUESTION, **fields
            )
            assert not reply.success
            assert cause in reply.message


def test_connection_failure_names_action_and_namespace(monkeypatch):
    monkeypatch.setattr("eqa_lab.ros.client.CONNECT_TIMEOUT_SECONDS", 0.2)
    with open_private_graph() as graph:
        with pytest.raises(EqaError, match=f"{graph.namespace}/eqa/ask"):
            ask_running_stack(QUESTION, graph.namespace)
        with pytest.raises(EqaError, match="not a ROS namespace"):
            ask_running_stack(QUESTION, "robot-1")


def test_missing_ros_error_names_remedy():
    code = "import sys, eqa_lab.ros as r; sys.modules['rclpy'] = None; r.ask_running_stack('')"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "EqaError: This needs the ROS 2 workspace" in process.stderr
    assert "make setup" in process.stderr
