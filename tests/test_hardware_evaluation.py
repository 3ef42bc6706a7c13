"""Simulated hardware in `eqa eval`."""

import json

import pytest

from eqa_core.motion import Action, Pose
from eqa_core.results import Answer
from eqa_lab.continuous import DriveConfig
from eqa_lab.evaluation.config import EvaluationConfig
from eqa_lab.evaluation.episode_files import read_episode_records
from eqa_lab.evaluation.metrics import score_episode, summarize_scores
from eqa_lab.evaluation.navigation import evaluate_navigators
from eqa_lab.rollout import run_episode
from eqa_lab.scripted_navigator import ScriptedNavigator
from eqa_sim_bridge.episodes import prepare_episode
from eqa_sim_bridge.hardware import HardwareConfig
from eqa_sim_bridge.scenarios.hazards import Drop, Rectangle

EVAL = "eval", "--navigator", "forward", "--start", 10, "--workers", 1, "--device", "cpu"


@pytest.mark.parametrize("continuous", [False, True])
def test_fall_ends_the_episode_as_a_failure(continuous):
    class OracleAnswerer:
        def answer(self, question, evidence):
            return Answer(episode.truth, 1.0, found=True)

    episode = prepare_episode("1000002", None, "30")
    index = episode.expert_actions.index(Action.FORWARD)
    drop = Drop(Rectangle(episode.trail[index].compose(Pose(0.4, 0, 0)), 0.2, 0.2))
    # The drop is inside the declared start clearance, where no camera shows it.
    driving = DriveConfig(continuous, hardware=HardwareConfig(hazards=(drop,)))
    navigator = ScriptedNavigator(episode.expert_actions)
    rollout = run_episode(episode, navigator, OracleAnswerer(), 100, driving=driving)
    assert len(rollout.actions) <= index + 1 + continuous and "fell" in rollout.fault
    metrics = summarize_scores([[score_episode(episode, rollout, 1.0)]])
    assert (metrics["falls"], metrics["abort_rate"]) == (1, 1)
    assert (metrics["accuracy"], metrics["success_rate"]) == (0, 0)


def test_episode_is_independent_of_the_episodes_run_before_it(tmp_path):
    driving = DriveConfig(hardware=HardwareConfig("realistic"))
    records = []
    for houses in ([1_000_001, 1_000_002], [1_000_002]):
        config = EvaluationConfig(houses, "10", len(houses), device="cpu", driving=driving)
        evaluate_navigators(config, ["forward"], 1, path := tmp_path / f"{len(houses)}.jsonl")
        records += read_episode_records(path)
    for record in records:
        del record.metrics["seconds"]
    assert records[1] == records[2] and records[0].sensor_errors != records[1].sensor_errors


def test_single_fault_run_pairs_with_the_ideal_run(eqa, tmp_path):
    arguments = *EVAL, "--houses", 1_000_002, "--episodes", 2, "--json", "--episodes-file"
    paths = tmp_path / "ideal.jsonl", tmp_path / "pitch.jsonl"
    assert json.loads(eqa(*arguments, paths[0])[1])["sensors"] == "ideal"
    assert eqa(*arguments, paths[1], "--sensor-error", "pitch_degrees=5")[0] == 0
    errors = [read_episode_records(path)[0].sensor_errors for path in paths]
    assert errors == [{}, {"pitch_degrees": 5}]
    result = json.loads(eqa("compare", *paths, "--json")[1])
    assert (result["episodes"], result["unpaired"]) == (2, 0)
    assert "2 paired episodes" in eqa("compare", *paths)[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--scenario", "drops,stairs"], "Unknown scenario 'stairs'"),
        (["--robot", "turtlebot4", "--camera-height", 0.5], "Omit the camera height"),
        (["--robot", "realsense", "--continuous", "--depth-pitch", 0.3], "its own mount"),
    ],
)
def test_conflicting_hardware_options_are_rejected(eqa, arguments, message):
    status, _, stderr = eqa(*EVAL, *arguments)
    assert status == 2 and message in stderr
