"""The calibration of confidences: its fit, its use and its file."""

import numpy as np
import pytest

from eqa_core import EqaError
from eqa_core.calibration import Calibration, ProfileCalibration, load_calibration
from eqa_core.question import parse
from eqa_core.results import UNKNOWN, Answer
from eqa_lab.evaluation.calibration import CalibrationSample, fit_calibration


def test_fit_recovers_a_known_scaling_and_a_threshold_for_low_precision():
    rng = np.random.default_rng(0)
    logits = rng.uniform(-3, 4, 4000)
    is_correct = rng.random(len(logits)) < 1 / (1 + np.exp(-(0.6 * logits - 0.5)))
    confidences = 1 / (1 + np.exp(-logits))
    fitted = fit_calibration(
        [CalibrationSample("color", *row) for row in zip(confidences, is_correct, strict=True)]
    )
    assert fitted.scalings["color"] == pytest.approx((0.6, -0.5), abs=0.1)
    assert fitted.min_confidence == 0.5


def test_answer_below_the_minimum_confidence_becomes_a_guess():
    calibration = ProfileCalibration({"color": (1.0, -np.log(4))}, min_confidence=0.4)
    question = parse("what color is the sofa in the office?")
    given, withheld = (
        calibration.calibrate_answer(question, Answer("red", value, True)) for value in (0.8, 0.5)
    )
    assert (given.text, given.confidence) == ("red", pytest.approx(0.5))
    assert (withheld.text, withheld.found, withheld.guess) == (UNKNOWN, False, "red")
    assert withheld.guess_confidence == pytest.approx(0.2)


def test_weights_directory_falls_back_on_the_shipped_file_and_reports_damage(tmp_path):
    assert load_calibration(tmp_path) == load_calibration()
    (stored := Calibration(1, {"sim": ProfileCalibration({"no": (0.5, 1.0)})})).save(tmp_path)
    assert load_calibration(tmp_path) == stored
    (tmp_path / "calibration.json").write_text('{"version": 2}')
    with pytest.raises(EqaError, match="eqa calibrate"):
        load_calibration(tmp_path)


def test_minimum_confidence_does_not_withhold_a_count():
    calibration, count = ProfileCalibration(min_confidence=0.5), Answer("3", 0.3, True)
    assert calibration.calibrate_answer(parse("how many chairs are there?"), count).text == "3"
