"""The real nodes under crashes, late starts and frame loss.

EQA_EPISODES=1000 turns the last test into a soak test.
"""

import os
import random
import re
import sys
from itertools import permutations
from pathlib import Path

import pytest

from ros_support import HOUSE, PRIVATE_TOPIC_REMAPS, QUESTION, TIMEOUT_SECONDS, open_private_graph

# isort: split
from eqa_core.results import ANSWER_FRAME_COUNT
from eqa_interfaces.msg import MotionCommand
from eqa_interfaces.srv import ResetSim
from eqa_qa_node.ros.node import AnswererNode
from eqa_sim_bridge.ros.node import SimNode
from eqa_sim_bridge.ros.sensors import SensorPublisher
from pemr_nav.ros.node import NavigatorNode

NODE_TYPES = {"sim": SimNode, "navigator": NavigatorNode, "answerer": AnswererNode}
SETTINGS = {"house": HOUSE, "question": QUESTION, "start": "10"}
EPISODE_COUNT = int(os.environ.get("EQA_EPISODES", 6))


@pytest.mark.parametrize("order", list(permutations(NODE_TYPES)), ids="-".join)
def test_nodes_start_in_any_order(order):
    with open_private_graph() as graph:
        for name in order:
            graph.add_node(NODE_TYPES[name], **SETTINGS)
            if name == "navigator":
                goal = graph.send_goal()
            graph.spin_for(0.1)
        assert graph.wait_for_result(goal).answer == "kitchen"


@pytest.mark.parametrize("killed_node", NODE_TYPES)
def test_killed_node_ends_question_and_restart_recovers(killed_node):
    settings = SETTINGS | {"start": "30", "step_time": 0.02, "step_timeout": 3, "answer_timeout": 3}
    with open_private_graph() as graph:
        commands = graph.record_messages(MotionCommand, "eqa/command")
        for name in NODE_TYPES.keys() - {killed_node}:
            graph.add_node(NODE_TYPES[name], **settings)
        process = graph.start_node(killed_node, **settings)
        graph.wait_until_healthy(killed_node)
        goal = graph.send_goal()
        graph.wait_until(lambda: len(commands) > ANSWER_FRAME_COUNT)
        process.kill()
        if killed_node != "navigator":  # only the client can detect a dead navigator
            result = graph.wait_for_result(goal)
            assert (result.outcome, result.answer) == ("timeout", "")
            assert ("answerer" if killed_node == "answerer" else "Waited") in result.message
        graph.spin_for(0.3)
        command_count = len(commands)
        graph.spin_for(0.6)
        assert len(commands) == command_count

        graph.add_node(NODE_TYPES[killed_node], **settings)
        graph.spin_for(0.5)
        assert graph.ask_question().answer == "kitchen"


def test_lost_and_late_frames_do_not_change_episode(monkeypatch):
    def run_ros_episode():
        with open_private_graph() as graph:
            for node_type in NODE_TYPES.values():
                graph.add_node(node_type, **SETTINGS)
            result = graph.ask_question()
            return list(result.actions), result.answer

    expected, rng, publish = run_ros_episode(), random.Random(0), SensorPublisher._publish
    # The simulator republishes a lost frame, which then arrives after its result.
    monkeypatch.setattr(
        SensorPublisher, "_publish", lambda *arguments: rng.random() < 0.4 or publish(*arguments)
    )
    assert run_ros_episode() == expected


def test_example_client_receives_answer():
    with open_private_graph() as graph:
        for node_type in NODE_TYPES.values():
            graph.add_node(node_type, **SETTINGS)
        example = Path(__file__).parents[1] / "examples" / "ask_from_a_node.py"
        client = graph.start_process(
            [sys.executable, example, QUESTION, "--ros-args", "-r", f"__ns:={graph.namespace}"]
        )
        graph.wait_until(lambda: client.poll() is not None)
        assert client.stdout.read().startswith("answered: kitchen")


def read_memory_megabytes(process):
    return (
        int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[0]) / 1e3
    )


def test_many_episodes_all_answer_without_memory_leak():
    with open_private_graph() as graph:
        graph.get_client(ResetSim, "sim/reset")
        quiet_arguments = (
            *PRIVATE_TOPIC_REMAPS,
            "--log-level",
            "warn",
        )  # nobody reads the pipe; a full one blocks
        nodes = {
            name: graph.start_node(name, *quiet_arguments, start=10, step_timeout=TIMEOUT_SECONDS)
            for name in NODE_TYPES
        }
        for name in nodes:
            graph.wait_until_healthy(name)
        correct_count, memory_samples = 0, []
        for episode in range(EPISODE_COUNT):
            house = str(1_000_000 + episode // 4)
            reset = graph.call_service(ResetSim, "sim/reset", house=house, seed=episode)
            result = graph.ask_question(reset.question, max_actions=15)
            assert result.outcome in ("answered", "not_found"), result.message
            assert result.answer
            correct_count += reset.truth in (result.answer, result.guess)
            memory_samples.append([read_memory_megabytes(node) for node in nodes.values()])
    print(
        f"{correct_count} of {EPISODE_COUNT} correct; "
        f"MB at 20% {memory_samples[EPISODE_COUNT // 5]}, at the end {memory_samples[-1]}"
    )
    assert correct_count >= EPISODE_COUNT / 2
    assert all(
        last - early < 60
        for early, last in zip(memory_samples[EPISODE_COUNT // 5], memory_samples[-1], strict=True)
    )
