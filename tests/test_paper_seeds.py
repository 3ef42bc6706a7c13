"""The convergence rule of `eqa reproduce --converge`, and the spread over training seeds."""

import pytest

from eqa_core import EqaError
from eqa_lab.evaluation.config import EvaluationConfig
from eqa_lab.evaluation.metrics import Score
from eqa_lab.paper import convergence
from eqa_lab.paper.experiments import Experiment, TableSpec
from eqa_lab.paper.seeds import format_spread

CONFIG = EvaluationConfig([1_000_003], "10", 2, device="cpu")
ACCURACY_BY_STEPS = {10: 0.3, 20: 0.4, 40: 0.35}


def test_steps_double_until_validation_stops_improving_and_resume(tmp_path, monkeypatch):
    trained, interruptions = [], [("lstm", 20)]

    def train_stages(directory, stages, steps, seed, device):
        (name,) = stages
        if (name, steps) in interruptions:
            raise KeyboardInterrupt(interruptions.pop())
        if name == "lstm-pg":
            assert (directory / "lstm.safetensors").read_text() == "20"
        trained.append((name, steps, seed))
        (directory / f"{name}.safetensors").write_text(str(steps))
        (directory / "progress").mkdir(exist_ok=True)
        (directory / "progress" / f"{name}.csv").touch()

    def measure_accuracy(name, weights, *_):
        return ACCURACY_BY_STEPS[int((weights / f"{name}.safetensors").read_text())]

    monkeypatch.setattr(convergence, "train_stages", train_stages)
    monkeypatch.setattr(convergence, "measure_validation_accuracy", measure_accuracy)
    arguments = tmp_path, ["lstm-pg", "lstm"], CONFIG, 7
    with pytest.raises(KeyboardInterrupt):
        convergence.train_to_convergence(*arguments, 10, 1)
    convergence.train_to_convergence(*arguments, 10, 1)
    assert trained == [(name, steps, 7) for name in ("lstm", "lstm-pg") for steps in (10, 20, 40)]
    assert (tmp_path / "lstm-pg.safetensors").read_text() == "20"
    with pytest.raises(EqaError, match="Resume with those options"):
        convergence.train_to_convergence(*arguments, 5, 1)


@pytest.mark.parametrize(
    ("last_accuracy", "expected_cells"),
    [
        (0.6, "| 20.0 [20.0, 20.0] | 20.0 [10.0, 30.0] | yes |"),
        (0.4, "| 13.3 [13.3, 13.3] | 13.3 [-10.0, 30.0] | no |"),
    ],
)
def test_claim_holds_only_if_every_seed_gains(last_accuracy, expected_cells):
    def create_houses(accuracy):
        return [[Score(accuracy, *[0] * 18)], [], [Score(accuracy, *[0] * 18)]]

    experiments = Experiment("lstm"), Experiment("lstm-fpe")
    runs = [
        {(experiments[0], "30"): create_houses(0.5), (experiments[1], "30"): create_houses(value)}
        for value in (0.7, 0.8, last_accuracy)
    ]
    navigators, gains = format_spread(runs, [TableSpec("", "", (), experiments, ("30",))])
    assert f"[{100 * last_accuracy:.1f}, 80.0]" in navigators
    assert f"| `lstm-fpe` over `lstm` {expected_cells}" in gains
