"""Regression thresholds for the shipped weights, on small samples of validation houses."""

from eqa_lab.evaluation.config import EvaluationConfig
from eqa_lab.evaluation.navigation import evaluate_navigators
from eqa_lab.evaluation.perception import evaluate_perception

HOUSES = range(1_000_000, 1_000_030)


def test_shipped_pemr_outperforms_blind_and_still_controls():
    config = EvaluationConfig(HOUSES, "30", 60)
    results = evaluate_navigators(config, ["pemr", "blind", "still"], workers=1)
    results |= evaluate_navigators(config, ["expert"], workers=1)  # answers from its own map
    accuracy = {name: result["accuracy"] for name, result in results.items()}
    assert accuracy["expert"] >= 0.88
    assert accuracy["pemr"] >= max(accuracy["still"], accuracy["blind"]) + 0.1
    assert results["pemr"]["o_T"] >= 0.3
    assert results["pemr"]["d_delta"] > 0.5
    assert results["still"]["found_rate"] < 0.15 < 0.8 < results["expert"]["found_rate"]


def test_shipped_map_navigator_finds_targets_from_anywhere():
    result = evaluate_navigators(EvaluationConfig(HOUSES, "anywhere", 12), ["pemr-map"], workers=1)[
        "pemr-map"
    ]
    assert min(result["accuracy"], result["o_T"]) >= 0.75
    assert result["collision_rate"] < 0.03


def test_shipped_encoders_meet_iou_thresholds():
    result = evaluate_perception(EvaluationConfig(HOUSES, "50", 30), workers=1)
    assert result["floor_iou"] > 0.92
    assert result["mean_iou"] > 0.5
    assert result["path_iou"] > 0.35
    assert result["depth_error"] < 0.15
