"""Run the default navigator until it finds a target, and write that episode's report."""

import sys
from pathlib import Path

from eqa_core import EqaError
from eqa_lab.commands.answer_output import print_answer, serialize_answer
from eqa_lab.episode_recording import record_episode
from eqa_lab.report.page import write_report
from eqa_lab.report.provenance import check_report_path

MAX_EPISODES = 8
REPORT_PATH = Path("report.html")


def run_demo() -> None:
    """Print every episode, including those that fail."""
    check_report_path(REPORT_PATH)
    for seed in range(MAX_EPISODES):
        print(f"\nRunning: eqa ask --start anywhere --seed {seed}", flush=True)
        recording = record_episode(start="anywhere", seed=seed)
        answer, actions = recording.answer, [step.decision.action for step in recording.steps]
        result = serialize_answer(recording.question.text, answer, actions)
        print_answer(result | {"truth": recording.truth, "house": recording.house.name}, False)
        if answer.found and answer.text == recording.truth:
            write_report(recording, REPORT_PATH)
            print(f"\nWrote {REPORT_PATH}. For ROS and the other commands, run: make setup")
            return
    raise EqaError(f"The navigator failed in {MAX_EPISODES} episodes. Restore models/.")


if __name__ == "__main__":
    try:
        run_demo()
    except EqaError as error:
        sys.exit(str(error))
