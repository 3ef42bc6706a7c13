"""`eqa eval --episodes-file`, its resumption, and `eqa compare`."""

import json

import msgspec
import pytest

from eqa_core import EqaError
from eqa_lab.distributed import parallel_map
from eqa_lab.evaluation import navigation
from eqa_lab.evaluation.config import EvaluationConfig
from eqa_lab.evaluation.episode_files import (
    REQUIRED_METRICS,
    lock_episodes_file,
    read_episode_records,
)
from eqa_lab.evaluation.navigation import evaluate_navigators

EVAL = "eval", "--navigator", "still", "--start", 10, "--workers", 1, "--device", "cpu"
CONFIG = EvaluationConfig([1_000_002], "10", 3, device="cpu")


def write_episodes_file(path, rows):
    """Write one line per (house, question, accuracy) row, as release 0.4.0 did."""
    identity = {"start": [0, 0, 0], "truth": "", "navigator": "", "answer": "", "fault": ""}
    lines = [
        {"version": 1, "house": house, "question": question, **identity, "sensor_errors": {}}
        | {"metrics": dict.fromkeys(REQUIRED_METRICS, 0) | {"accuracy": accuracy}}
        for house, question, accuracy in rows
    ]
    path.write_text("".join(json.dumps(line, separators=",:") + "\n" for line in lines))
    return path


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "episodes.jsonl"
    return evaluate_navigators(CONFIG, ["still"], 1, path)["still"], path.read_bytes()


@pytest.fixture
def executed_episodes(monkeypatch):
    """The (navigator, episode) pairs that were run."""
    executed, run_episodes = [], navigation.run_episodes

    def record_episodes(agent, episodes, config):
        executed.extend((agent.name, episode) for episode in episodes)
        return run_episodes(agent, episodes, config)

    monkeypatch.setattr(navigation, "run_episodes", record_episodes)
    return executed


@pytest.mark.parametrize(("byte_count", "rerun_count"), [(5, 2), (200, 2), (-1, 1)])
def test_killed_run_resumes_to_the_same_result(
    finished_run, executed_episodes, tmp_path, byte_count, rerun_count
):
    expected, content = finished_run
    first, second, _ = content.splitlines(keepends=True)
    (path := tmp_path / "episodes.jsonl").write_bytes(first + second[:byte_count])
    result = evaluate_navigators(CONFIG, ["still"], 1, path)["still"]
    assert len(executed_episodes) == rerun_count
    assert [record.index for record in read_episode_records(path)] == [0, 1, 2]
    assert all(result[key] == expected[key] for key in expected if key != "actions_per_second")


def test_episodes_are_saved_before_the_run_ends(tmp_path, monkeypatch):
    path, run_episodes = tmp_path / "episodes.jsonl", navigation.run_episodes

    def interrupt_second_episode(*arguments):
        if path.stat().st_size:
            raise KeyboardInterrupt
        return run_episodes(*arguments)

    monkeypatch.setattr(navigation, "run_episodes", interrupt_second_episode)
    with pytest.raises(KeyboardInterrupt):
        evaluate_navigators(CONFIG, ["still"], 1, path)
    assert len(read_episode_records(path)) == 1


def test_controls_are_added_to_a_finished_run_once(finished_run, executed_episodes, tmp_path):
    (path := tmp_path / "episodes.jsonl").write_bytes(finished_run[1])
    first, second = (evaluate_navigators(CONFIG, ["still", "blind"], 1, path) for _ in range(2))
    assert [name for name, _ in executed_episodes] == ["blind"] * 3
    assert first == second and len(path.read_text().splitlines()) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--seed", 1], "seed 0 (now 1)"),
        (["--navigator", "forward"], "navigator still (now forward)"),
        (["--sensors", "realistic"], "sensors ideal (now realistic)"),
        (["--episodes", 2], "episode 3 of house '1000002'"),
    ],
)
def test_file_from_other_settings_is_refused(eqa, finished_run, tmp_path, arguments, message):
    (path := tmp_path / "episodes.jsonl").write_bytes(finished_run[1])
    selection = "--houses", 1_000_002, "--episodes", 3, "--episodes-file", path
    status, _, stderr = eqa(*EVAL, *selection, *arguments)
    assert status == 2 and message in stderr and path.read_bytes() == finished_run[1]


def test_file_without_settings_is_refused(tmp_path):
    path = write_episodes_file(tmp_path / "episodes.jsonl", [("1", "p", 1)])
    with pytest.raises(EqaError, match="has no settings"):
        evaluate_navigators(CONFIG, ["still"], 1, path)


def test_second_writer_is_refused(tmp_path):
    path = tmp_path / "episodes.jsonl"
    with lock_episodes_file(path), pytest.raises(EqaError, match="Another"):
        evaluate_navigators(CONFIG, ["still"], 1, path)


def test_results_survive_the_json_transport_of_a_process_group(tmp_path, monkeypatch):
    def parallel_map_as_json(*arguments):
        encoded = msgspec.json.encode(parallel_map(*arguments), enc_hook=lambda v: v.tolist())
        return msgspec.json.decode(encoded)

    monkeypatch.setattr(navigation, "parallel_map", parallel_map_as_json)
    config, path = EvaluationConfig([1_000_002], "10", 1, device="cpu"), tmp_path / "episodes.jsonl"
    metrics = evaluate_navigators(config, ["still"], 1, path)["still"]
    (record,) = read_episode_records(path)
    assert record.metrics["d_0"] == metrics["d_0"] > 0


def test_compare_pairs_by_identity_and_not_by_line(eqa, tmp_path):
    first = write_episodes_file(tmp_path / "a", [("1", "p", 1), ("2", "p", 1), ("2", "q", 0)])
    second = write_episodes_file(tmp_path / "b", [("3", "p", 1), ("2", "p", 0), ("1", "p", 1)])
    result = json.loads(eqa("compare", first, second, "--json")[1])
    assert (result["episodes"], result["houses"], result["unpaired"]) == (2, 2, 2)
    expected = {"a": 1, "b": 0.5, "difference": -0.5, "interval": [-1, 0], "ratio": 0.5}
    assert result["metrics"]["accuracy"] == expected | {"ratio_interval": [0, 1]}


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "no episode in common"), (b"\xff{", "is not output of")]
)
def test_compare_rejects_unusable_files(eqa, tmp_path, content, message):
    (path := tmp_path / "b").write_bytes(content)
    status, _, stderr = eqa("compare", write_episodes_file(tmp_path / "a", [("1", "p", 1)]), path)
    assert status == 2 and message in stderr


def test_episodes_file_does_not_replace_a_foreign_file(eqa, tmp_path):
    (path := tmp_path / "notes.jsonl").write_text('{"house": 1}\n')
    status, _, stderr = eqa(*EVAL, "--episodes-file", path)
    assert status == 2 and "was not written by" in stderr and path.read_text() == '{"house": 1}\n'
