"""Closed-loop execution of discrete actions from odometry. Times are monotonic seconds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eqa_core.drivable_area import DrivableArea
from eqa_core.motion import Action, Pose
from eqa_core.robot import RobotConfig
from pemr_nav.base import faults
from pemr_nav.base.brake import Brake
from pemr_nav.base.clearance import Hazard
from pemr_nav.base.collision_monitor import CollisionMonitor
from pemr_nav.base.limits import BaseLimits, Velocity
from pemr_nav.base.move import Move, MoveState, compute_along_track_distance

CONTROL_PERIOD_SECONDS = 0.025
MAX_TIME_STEP_SECONDS = 2 * CONTROL_PERIOD_SECONDS
MAX_INPUT_AGE_SECONDS = {
    "heartbeat": 0.3,
    "odometry": 0.3,
    "depth": 0.33,
    "scan": 0.33,
    "predicted": 8.0,  # published only once per action
}
RANGE_SENSORS = ("depth", "scan")
INPUT_TIMEOUT_SECONDS = 2.0  # a move pauses this long for a stale input before it is aborted
MAX_ODOMETRY_JUMP = 0.5  # metres or radians between consecutive readings
CLEARANCE_HYSTERESIS_METRES = 0.015  # an accepted step tolerates this much less clearance
# The result is reported with this fraction of a move remaining, so that the next command arrives
# before the base stops.
EARLY_RESULT_FRACTION = 0.4


class DriverCommand(NamedTuple):
    id: str
    action: Action


class DriverResult(NamedTuple):
    id: str
    collided: bool = False
    fault: str = ""


class BaseDriver:
    """Converts commands to velocities, without I/O.

    Moves are rejected until the first STOP, so a restarted driver never repeats a move.
    """

    def __init__(
        self,
        limits: BaseLimits,
        robot: RobotConfig,
        start_clearance: float = 0.0,
        has_range_sensors: bool = True,
        start_exclusions: Sequence[np.ndarray] = (),
    ) -> None:
        """`start_clearance` and `start_exclusions` are those of CollisionMonitor.

        Without `has_range_sensors`, the robot may move in that area with no sensor at all.
        """
        self.limits, self.robot = limits, robot
        self.collision_monitor = CollisionMonitor(robot, start_clearance, start_exclusions)
        self.pose: Pose | None = None
        self.results: list[DriverResult] = []  # consumed by the caller
        self.connection_error = ""  # set by the caller while the base cannot receive velocities
        self.last_hazard = Hazard.NONE  # for which the latest step was refused
        self.brake = Brake()
        self._needs_sensor = has_range_sensors or not start_clearance
        self._input_times = dict.fromkeys(MAX_INPUT_AGE_SECONDS, -math.inf)
        self._fault, self._odometry_error = faults.RESTART_FAULT, ""
        self._last_abort_cause = ""
        self._queued_command: DriverCommand | None = None
        self._move: Move | None = None
        self._unreported_id: str | None = None  # of the active move, until its result is reported
        self._goal: Pose | None = None  # the next move starts here, so errors do not accumulate
        self._velocity = Velocity()
        self._last_tick_time = -math.inf
        # Accumulated per tick, so that a stall of this process does not time out its inputs.
        self._paused_seconds = 0.0

    def record_input(self, source: str, now: float) -> None:
        """Record that `source`, a key of MAX_INPUT_AGE_SECONDS, delivered data at `now`."""
        self._input_times[source] = now

    def get_input_age(self, source: str, now: float) -> float:
        """Return the seconds since `source` delivered data; infinite if it never has."""
        return now - self._input_times[source]

    def is_input_stale(self, source: str, now: float) -> bool:
        """Return whether the latest data of `source` is older than its maximum age."""
        return self.get_input_age(source, now) > MAX_INPUT_AGE_SECONDS[source]

    def get_sensor_error(self, now: float) -> str:
        """Return why the sensors forbid motion, or "". A sensor that has delivered is required."""
        if self.is_input_stale("odometry", now):
            return faults.TIMEOUT_FAULTS["odometry"]
        for source in RANGE_SENSORS:
            if MAX_INPUT_AGE_SECONDS[source] < self.get_input_age(source, now) < math.inf:
                return faults.TIMEOUT_FAULTS[source]
        return faults.FROZEN_DEPTH_FAULT if self.collision_monitor.is_depth_frozen else ""

    def get_motion_warning(self) -> str:
        """Return why the latest move was aborted or is waiting for the base, or ""."""
        is_probing = self._move is not None and self._move.state is MoveState.PROBING
        return faults.HOLD_WARNING if is_probing else self._last_abort_cause

    def compute_drivable_area(self) -> DrivableArea | None:
        """Return what the collision monitor allows around the robot; None without odometry."""
        if self.pose is None:
            return None
        move_goal = self._move.goal if self._move else self.pose
        return self.collision_monitor.compute_drivable_area(self.pose, move_goal)

    def on_odometry(self, pose: Pose | None, now: float) -> None:
        """Process an odometry reading. `pose` is None if the reading is invalid."""
        if pose is None:
            self._fault = self._odometry_error = "Odometry contains NaN or a zero quaternion."
            return
        if self.pose:
            distance, angle = _compute_pose_error(pose, self.pose)
            if max(distance, abs(angle)) > MAX_ODOMETRY_JUMP:
                self._fault = (
                    f"Odometry jumped {distance:.1f} m and {math.degrees(angle):.0f}°. "
                    "start_clearance now applies around the next question's start."
                )
                self.collision_monitor.reset()
        self.pose, self._odometry_error = pose, ""
        self.record_input("odometry", now)
        self.brake.update_pose(pose, now)

    def on_foreign_velocity(self, is_zero: bool, now: float) -> None:
        """Yield the base to another publisher on cmd_vel. A running question ends."""
        was_driving = any(self._velocity)
        self._velocity = Velocity()
        if self._move or self._queued_command or not self.is_input_stale("heartbeat", now):
            self._fault = self._last_abort_cause = faults.OPERATOR_FAULT
            if not self._is_stop_queued():
                self._abort_commands(self._fault)
        if not is_zero:
            # One zero cancels a velocity of this driver that reached the base after the other's.
            self.brake.release(final_zero_count=int(was_driving))

    def submit_command(self, command: DriverCommand) -> None:
        """Queue `command`; its result appears in `results`. STOP aborts earlier commands."""
        if command.action == Action.STOP:
            self._abort_commands("Aborted by a STOP command.")
            self._fault, self._velocity = self._odometry_error, Velocity()
            self.collision_monitor.clear_contacts()
        elif self._queued_command:
            fault = "Another command is already queued. Wait for its result."
            self.results.append(DriverResult(command.id, fault=fault))
            return
        self._queued_command, self._paused_seconds = command, 0.0

    def halt(self, cause: str) -> None:
        """Command zero velocity immediately, and reject moves with `cause` until the next STOP."""
        self._fault, self._velocity = cause, Velocity()
        self._abort_commands(cause)
        self.brake.apply()

    def tick(self, now: float) -> Velocity | None:
        """Return the velocity to publish, or None to leave the base to other publishers."""
        time_step = min(now - self._last_tick_time, MAX_TIME_STEP_SECONDS)
        self._last_tick_time = now
        if error := self._fault or self._get_input_error(now):
            self._velocity = Velocity()
            self._paused_seconds += time_step
            if self._move:
                self._move.note_pause()
            has_timed_out = self._paused_seconds > INPUT_TIMEOUT_SECONDS
            if not self._is_stop_queued() and (self._fault or has_timed_out):
                self._abort_commands(error)
        elif self.pose:
            self._paused_seconds = 0.0
            self._ramp_velocity(self._update_move(self.pose, now, time_step), time_step)
        if any(self._velocity):
            self.brake.apply()
            return self._velocity
        if self._queued_command and self._is_stop_queued():
            self.results.append(DriverResult(self._queued_command.id))
            self._queued_command = None
        return Velocity() if not self.connection_error and self.brake.poll_zero_command() else None

    def _is_stop_queued(self) -> bool:
        return self._queued_command is not None and self._queued_command.action == Action.STOP

    def _get_input_error(self, now: float) -> str:
        if self.connection_error:
            return self.connection_error
        if self.is_input_stale("heartbeat", now):
            return faults.TIMEOUT_FAULTS["heartbeat"]
        if error := self.get_sensor_error(now):
            return error
        is_blind = all(self.is_input_stale(name, now) for name in (*RANGE_SENSORS, "predicted"))
        return faults.NO_SENSOR_FAULT if is_blind and self._needs_sensor else ""

    def _update_move(self, pose: Pose, now: float, time_step: float) -> Velocity:
        """Start, monitor and finish moves, and return the target velocity."""
        if self._queued_command and not self._is_stop_queued():
            self._start_move(self._queued_command, pose)
        if (move := self._move) is None:
            return Velocity()
        is_forward = move.action == Action.FORWARD
        max_speed = self._get_speed_limit(pose, now) if is_forward else self.limits.max_speed
        target = move.update(pose, self._velocity, max_speed, time_step)
        hazard, monitor = Hazard.NONE, self.collision_monitor
        if is_forward:
            if move.state is MoveState.OBSTRUCTED or (monitor.is_slipping and target.linear):
                monitor.add_contact(pose)
                hazard = Hazard.CONTACT
            elif move.state is MoveState.DRIVING:
                hazard = self._find_hazard(pose, move.goal, CLEARANCE_HYSTERESIS_METRES)
        if hazard or move.state in (MoveState.HELD, MoveState.OVERRIDDEN):
            if hazard:
                self.last_hazard = hazard
                self._report_result(collided=True)
            else:
                is_held = move.state is MoveState.HELD
                self._fault = faults.HOLD_FAULT if is_held else faults.OVERRIDE_FAULT
                self._last_abort_cause = self._fault
            self._move = self._goal = None
            self._velocity = Velocity()
            return Velocity()
        if move.state is MoveState.PROBING:
            self._velocity = self._velocity._replace(linear=0.0) if target.angular else Velocity()
        if move.state is MoveState.COMPLETED:
            self._move = None
        if move.state is MoveState.COMPLETED or move.remaining_fraction < EARLY_RESULT_FRACTION:
            self._report_result(collided=False)
        return target

    def _start_move(self, command: DriverCommand, pose: Pose) -> None:
        """The same action as the active one extends it; any other stays queued until that ends."""
        if self._unreported_id or (self._move and self._move.action != command.action):
            return
        self.collision_monitor.set_start(pose)
        start = self._goal or pose
        # More than one move from the previous goal, the robot was moved externally.
        max_deviation = max(self.robot.step_length, self.robot.turn_angle)
        if not self._move and max(map(abs, _compute_pose_error(start, pose))) > max_deviation:
            start = pose
        self._queued_command, self._last_abort_cause = None, ""
        if command.action == Action.FORWARD:
            goal = start.apply_action(Action.FORWARD, self.robot.step_length)
            self.last_hazard = self._find_hazard(pose, goal, 0.0)
            if self.last_hazard:
                fault = ""
                if self.last_hazard is Hazard.UNOBSERVED_FLOOR:
                    fault = faults.describe_missing_clearance(self.collision_monitor)
                self.results.append(DriverResult(command.id, not fault, fault))
                return
        else:
            sign = 1 if command.action == Action.LEFT else -1
            goal = pose._replace(
                yaw=math.remainder(start.yaw + sign * self.robot.turn_angle, math.tau)
            )
        if self._move:
            self._move.extend_goal(goal)
        else:
            self._move = Move(command.action, goal, self.limits, self.robot)
        self._unreported_id, self._goal = command.id, goal

    def _find_hazard(self, pose: Pose, goal: Pose, tolerance: float) -> Hazard:
        """Return what lies between `pose` and `tolerance` metres before `goal`."""
        distance = compute_along_track_distance(pose, goal) - tolerance
        if distance <= 0:
            return Hazard.NONE
        return self.collision_monitor.compute_clearance(pose, distance).hazard

    def _get_speed_limit(self, pose: Pose, now: float) -> float:
        if not self.is_input_stale("scan", now) or self.collision_monitor.has_observed_floor(pose):
            return self.limits.max_speed
        return min(self.limits.max_speed, self.limits.blind_speed)

    def _ramp_velocity(self, target_velocity: Velocity, time_step: float) -> None:
        limits = self.limits.max_acceleration, self.limits.max_turn_acceleration
        components = zip(target_velocity, self._velocity, limits, strict=True)
        self._velocity = Velocity._make(
            min(max(target, current - limit * time_step), current + limit * time_step)
            for target, current, limit in components
        )

    def _report_result(self, collided: bool) -> None:
        if self._unreported_id:
            self.results.append(DriverResult(self._unreported_id, collided))
        self._unreported_id = None

    def _abort_commands(self, fault: str) -> None:
        ids = self._unreported_id, self._queued_command.id if self._queued_command else None
        self.results += [DriverResult(command_id, fault=fault) for command_id in ids if command_id]
        self._unreported_id = self._queued_command = self._move = self._goal = None


def _compute_pose_error(pose: Pose, reference: Pose) -> tuple[float, float]:
    """Return the distance in metres and the signed yaw of `pose` from `reference` in radians."""
    return math.dist(pose[:2], reference[:2]), math.remainder(pose.yaw - reference.yaw, math.tau)
