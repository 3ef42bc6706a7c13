"""The `eqa` command line."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

METRICS = (
    "episodes accuracy d_0 d_T d_delta d_min r_e r_T r_delta o_m o_T o_delta stop_rate "
    "collision_rate steps spl ece actions_per_second"
)


def test_ask_answers_question_listed_by_house(eqa, tmp_path):
    listing = json.loads(eqa("house", 5, "--json", "--picture", tmp_path / "plan.png")[1])
    assert len(listing["rooms"]) >= 4
    assert min(Image.open(tmp_path / "plan.png").size) > 200
    qa_pair = listing["questions"][0]
    report = tmp_path / "report.html"
    status, stdout, _ = eqa(
        "ask", qa_pair["question"].upper(), "--house", 5, "--json", "--report", report
    )
    result = json.loads(stdout)
    assert (status, result["question"], result["truth"]) == (
        0,
        qa_pair["question"],
        qa_pair["answer"],
    )
    assert result.keys() >= {"answer", "confidence", "found"}
    assert set(result["actions"]) <= {"forward", "left", "right", "stop"}
    assert qa_pair["question"].capitalize() in report.read_text(encoding="utf-8")


def test_blind_answer_is_labelled_guess(eqa, tmp_path):
    arguments = ["where", "is", "the", "vase", "--navigator", "blind", "--report"]
    status, stdout, _ = eqa("ask", *arguments, tmp_path / "blind.html")
    assert status == 0
    assert "Answer:   not found" in stdout
    assert "A guess: " in stdout


def test_eval_reports_every_metric(eqa):
    arguments = ["eval", "--start", 10, "--houses", 1000000, 1000001, "--episodes", 3, "--controls"]
    result = json.loads(eqa(*arguments, "--json")[1])
    assert result.keys() >= set(METRICS.split())
    assert (result["episodes"], result["houses"]) == (3, 2)
    assert list(result["controls"]) == ["blind", "still", "forward", "random", "expert", "frontier"]
    assert f"{result['d_0']:.3f}" in eqa(*arguments)[1]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["ask", "what color is the pillow on the sofa?"], "pillow"),
        (["ask", ""], "question"),
        (["ask", "--navigator", "pmer"], "Choose from: pemr"),
        (["ask", "--house", "nowhere.json"], "nowhere.json"),
        (["ask", "--ros", "--navigator", "expert"], "Leave out --ros"),
        (["ask", "--report", "house.json"], "must end in .html"),
        (["ask", "--connect"], "needs a question"),
        (["ask", "where is the tv", "--connect", "--house", "3"], "--house cannot be combined"),
        (["eval", "--start", "20"], "anywhere"),
        (["eval", "--depth-pitch", "0.5"], "requires --continuous"),
        (["eval", "7"], "extra argument"),
        (["train", "everything"], "Unknown stage"),
        (["reproduce", "table9"], "Unknown table"),
        (["dataset", "set.pkl"], "must end in .gz"),
        (["eval", "--warm", "--continuous", "--navigator", "pemr"], "--warm cannot be combined"),
        (["eval", "--warm", "--episodes", "1"], "Use --navigator pemr"),
        (["eval", "--absent", "--navigator", "pemr"], "pemr-map or frontier"),
        (["ask", "how many chairs are there", "--navigator", "pemr"], "needs a tour"),
        (["video", "eval", "--model", "resnet"], "Unknown model"),
        (["bench", "nothing"], "Unknown benchmark"),
    ],
)
def test_user_errors_exit_with_status_2(eqa, arguments, reason):
    status, stdout, stderr = eqa(*arguments)
    assert (status, stdout) == (2, "")
    assert reason in stderr


def test_doctor_reports_missing_weights(eqa, tmp_path):
    for arguments, ok in (([], True), (["--weights", tmp_path], False)):
        checks = json.loads(eqa("doctor", "--json", *arguments)[1])["checks"]
        assert {check["name"]: check["ok"] for check in checks}["weights"] == ok


def test_cli_import_loads_no_heavy_modules():
    code = "import sys, eqa_lab.cli; print({'torch', 'numba', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_example_navigator_runs(capsys):
    runpy.run_path(Path(__file__).parents[1] / "examples" / "own_navigator.py", run_name="__main__")
    assert "after 40 actions" in capsys.readouterr().out
