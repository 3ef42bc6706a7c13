"""Estimates the systematic errors of wheel odometry from motions that scan matching measured."""

import numpy as np

from eqa_core.motion import Pose

# Regularizes towards no error, like one exact motion of this many square metres and radians.
PRIOR_WEIGHT = 0.3
FORGETTING_FACTOR = 0.99  # per motion, since slip changes with the floor
MAX_GAIN_ERROR = 0.15  # as a fraction, and in radians per metre
MAX_ERROR_FRACTION = 0.3  # a motion that differs more from odometry is a stall or a mismatch


class OdometryCalibration:
    """Models the distance's gain, the rotation's gain, and the heading's drift per metre."""

    def __init__(self) -> None:
        self._information = np.zeros((2, 2))  # of (distance, rotation)
        self._moments = np.zeros((2, 2))
        self._errors = np.zeros((2, 2))  # from odometry's (distance, rotation) to their errors

    def correct_motion(self, motion: Pose) -> Pose:
        """Return odometry's short relative `motion` without the estimated errors."""
        (distance_gain, drift), (_, rotation_gain) = self._errors.tolist()
        scale = 1 + distance_gain
        yaw_error = drift * motion.x + rotation_gain * motion.yaw
        return Pose(
            scale * motion.x - motion.y * yaw_error / 2,
            scale * motion.y + motion.x * yaw_error / 2,
            motion.yaw + yaw_error,
        )

    def add_motion(self, odometry: Pose, measured: Pose) -> None:
        """Update the estimates with one relative motion."""
        inputs = np.array([odometry.x, odometry.yaw])
        errors = np.array([measured.x, measured.yaw]) - inputs
        if np.linalg.norm(errors) > MAX_ERROR_FRACTION * np.linalg.norm(inputs):
            return
        self._information = FORGETTING_FACTOR * self._information + np.outer(inputs, inputs)
        self._moments = FORGETTING_FACTOR * self._moments + np.outer(inputs, errors)
        solution = np.linalg.solve(self._information + PRIOR_WEIGHT * np.eye(2), self._moments)
        self._errors = solution.clip(-MAX_GAIN_ERROR, MAX_GAIN_ERROR)
