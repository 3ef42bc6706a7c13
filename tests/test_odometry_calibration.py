"""The collision monitor's estimate of systematic odometry errors."""

import numpy as np
import pytest

from eqa_core.motion import ORIGIN, Pose
from pemr_nav.base.odometry_calibration import OdometryCalibration


def integrate_arc(distance, rotation):
    pose = ORIGIN
    for _ in range(100):
        pose = pose.compose(Pose(distance / 100, 0.0, rotation / 100))
    return pose


def move_with_slip(distance, rotation):
    return integrate_arc(0.95 * distance, 0.92 * rotation + 0.03 * distance)


@pytest.fixture
def calibration():
    calibration, rng = OdometryCalibration(), np.random.default_rng(0)
    for _ in range(60):
        motion = (0.4, 0.0) if rng.random() < 0.5 else (0.0, rng.choice((-0.4, 0.4)))
        calibration.add_motion(integrate_arc(*motion), move_with_slip(*motion))
    return calibration


@pytest.mark.parametrize("motion", [(1.0, 0.0), (0.0, -1.0), (0.5, 0.5)])
def test_corrected_motion_matches_slipping_base(calibration, motion):
    corrected = calibration.correct_motion(integrate_arc(*motion))
    assert corrected == pytest.approx(move_with_slip(*motion), abs=0.008)


def test_stall_does_not_change_calibration(calibration):
    step = Pose(0.4, 0.0, 0.0)
    expected = calibration.correct_motion(step)
    calibration.add_motion(step, ORIGIN)
    assert calibration.correct_motion(step) == expected
