"""`--navigator MODULE:CLASS`, Gymnasium policies as navigators, and the controls beside them."""

import json
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from eqa_core import EqaError
from eqa_core.motion import Action
from eqa_core.results import Answer, Sensor
from eqa_lab.agents import Agent
from eqa_lab.evaluation.metrics import score_episode
from eqa_lab.rollout import run_episode
from eqa_sim_bridge.episodes import prepare_episode
from eqa_sim_bridge.gym import GymNavigator
from eqa_sim_bridge.path_metrics import compute_path_metrics
from pemr_nav.navigators import load_navigator

EVAL = "eval", "--start", 10, "--houses", 1_000_002, "--episodes", 1, "--workers", 1, "--json"
MODULE_SOURCE = """
from eqa_core.results import Decision

class TurnOnce:
    def reset(self, question, camera_height):
        self.actions = [3, 1]
    def decide(self, view, collided):
        return Decision(self.actions.pop())

class NeedsArgument(TurnOnce):
    def __init__(self, path): ...

class ReturnsInteger(TurnOnce):
    def decide(self, view, collided):
        return 0

class LacksDecide:
    reset = TurnOnce.reset
"""


class EvidenceRecorder:
    def answer(self, question, evidence):
        self.evidence = evidence
        return Answer("", 0.0, False)


@pytest.fixture
def module_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (path := tmp_path / "My_agents.py").write_text(MODULE_SOURCE)
    yield path
    sys.modules.pop(path.stem, None)


def test_class_in_the_working_directory_is_evaluated_until_its_source_changes(eqa, module_path):
    arguments = *EVAL, "--navigator", "My_agents:TurnOnce", "--episodes-file", "mine.jsonl"
    result = json.loads(eqa(*arguments)[1])
    assert (result["navigator"], result["steps"]) == ("My_agents:TurnOnce", 2)
    module_path.write_text(MODULE_SOURCE.replace("[3, 1]", "[3]"))
    status, _, stderr = eqa(*arguments)
    assert status == 2 and "other settings: code" in stderr


def test_ask_runs_a_class_without_the_optional_members(eqa, module_path):
    arguments = "--house", 1_000_002, "--navigator", "My_agents:TurnOnce", "--json"
    assert json.loads(eqa("ask", *arguments)[1])["actions"] == ["left", "stop"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent_module:Agent", "No module named 'absent_module'"),
        ("My_agents:Absent", "has no attribute 'Absent'"),
        ("My_agents.py:TurnOnce", "names a file"),
        ("My_agents:", "is not a class"),
        ("My_agents:NeedsArgument", "'path'"),
        ("My_agents:LacksDecide", "`decide`"),
        ("My_agents:ReturnsInteger", "returned 0"),
    ],
)
def test_unusable_class_is_reported(module_path, name, message):
    with pytest.raises(EqaError, match=message):
        load_navigator(name).decide(None, False)


def test_gym_policy_gets_the_same_observations_and_metrics_as_a_navigator():
    options = {"houses": [1_000_002], "depth": True, "pose": True, "privileged": True}
    env = gymnasium.make("eqa_sim_bridge.gym:EqaNavigation-v0", **options)
    observation, info = env.reset(seed=0)
    detour, actions, expected, terminated = [Action.FORWARD, *[Action.LEFT] * 10], [], [], False
    while not terminated:
        expected.append(observation)
        actions.append(detour.pop() if detour else info["expert_action"])
        observation, _, terminated, _, info = env.step(actions[-1])
    assert expected[11]["pose"] == pytest.approx([0, 0.25, np.pi / 2], abs=1e-6)

    class Replay(GymNavigator):
        depth = pose = True

        def select_action(self, observation):
            np.testing.assert_equal(observation, expected.pop(0))
            return actions.pop(0)

    episode = env.unwrapped._episode
    score = score_episode(episode, run_episode(episode, Replay(), EvidenceRecorder(), 100), 1)
    assert not expected and info["success"] == score.success_rate == 1
    assert 0 < info["spl"] < 1
    assert (info["spl"], info["habitat_spl"]) == pytest.approx((score.spl, score.habitat_spl))


def test_example_gym_policy_is_evaluated(eqa, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    assert load_navigator("gym_policy:Explorer").sensors == set(Sensor) - {Sensor.SCAN}
    assert json.loads(eqa(*EVAL, "--navigator", "gym_policy:Explorer")[1])["steps"] > 8


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((2.0, 2.0, 0.0, True, True), (True, 1, 0)),  # standing still, with the target in view
        ((2.0, 0.0, 4.0, True, False), (False, 0, 0.5)),
        ((2.0, 0.0, 4.0, False, True), (False, 0, 0)),
    ],
)
def test_habitat_spl_requires_arrival_and_ours_requires_the_view(arguments, expected):
    assert compute_path_metrics(*arguments) == expected


@pytest.mark.parametrize("name", ["still", "expert"])
@pytest.mark.parametrize("row_uses_map", [False, True])
def test_control_has_the_same_kind_of_evidence_as_its_row(name, row_uses_map):
    episode, answerer = prepare_episode("1000002", None, "10"), EvidenceRecorder()
    agent = Agent(name, None, "cpu", 0, row_uses_map=row_uses_map)
    run_episode(episode, agent.get_navigator(episode), answerer, 100)
    assert (answerer.evidence.scene_graph is not None) == row_uses_map
