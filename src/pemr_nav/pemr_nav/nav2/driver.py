"""Executes the map navigator's plans as Nav2 goals, while it keeps mapping and replanning.

One action lasts until the robot has moved by a step or a turn. The plan is then replaced by a route
from the actual pose to the same viewpoint. If the navigator changes that plan, the goal changes.
"""

import math
from collections.abc import Callable
from itertools import takewhile

from eqa_core import EqaError
from eqa_core.motion import ORIGIN, TURN_ANGLE_RADIANS, Action, Pose
from eqa_perception.mapping.map_builder import MAX_ODOMETRY_JUMP, is_odometry_jump
from pemr_nav.nav2.goals import Goal, GoalClient, GoalState, NavigateGoal, SpinGoal
from pemr_nav.nav2.plan_conversion import (
    Viewpoint,
    block_area,
    find_viewpoint,
    plan_route,
    plan_sweep,
    sum_turns,
    to_turn_actions,
)
from pemr_nav.nav2.settings import MotionSettings
from pemr_nav.ros.polling import PollingTask, poll_until
from pemr_nav.search.navigator import MapNavigator

SAME_VIEWPOINT_METRES = 0.4  # a viewpoint this near to the active goal does not replace it
SAME_SPIN_RADIANS = 1.5 * TURN_ANGLE_RADIANS
MIN_SPIN_RADIANS = TURN_ANGLE_RADIANS / 2
MIN_TRAVEL_METRES = 0.1  # a goal that succeeds with less was not reached
MIN_GOAL_MARGIN_METRES = 0.15  # beyond the goal tolerance; a nearer goal is moved further out
BLOCKED_RADIUS_METRES = 0.4  # around a failed viewpoint, per consecutive failure
MAX_CONSECUTIVE_FAILURES = 6
MAX_BASE_SPEED = 2.0  # m/s and rad/s; odometry that changes faster has jumped


class Nav2Driver:
    def __init__(
        self,
        navigator: MapNavigator,
        client: GoalClient,
        settings: MotionSettings,
        read_odometry: Callable[[], Pose],
        read_time: Callable[[], float],
    ) -> None:
        self._navigator, self._builder = navigator, navigator.map_builder
        self._client, self._settings = client, settings
        self._read_odometry, self._read_time = read_odometry, read_time
        self._goal: Goal | None = None  # until its result has been handled
        self._viewpoint: Viewpoint | None = None  # of a NavigateGoal
        self._later_turns: list[Action] = []  # after a SpinGoal, in the other direction
        self._replaced_plan: list[Action] = []  # as last given to the navigator
        self._goal_start = ORIGIN  # in the odometry frame
        self._spin_end_yaw = 0.0  # not wrapped, like `_yaw`
        self._failure_count = 0
        self._odometry, self._odometry_time, self._yaw = ORIGIN, -math.inf, 0.0
        self._has_jumped = False

    def execute_action(self, action: Action, timeout_seconds: float) -> PollingTask[None]:
        """Drive for one action of the plan that starts with `action`. STOP ends the goal.

        Raise TimeoutError if Nav2 does not confirm a cancellation within `timeout_seconds`.
        """
        if action == Action.STOP:
            self._failure_count = 0
            yield from self._end_goal(timeout_seconds)
            self._update_odometry()
            return
        self._has_jumped = False
        self._update_odometry()
        plan = [action, *self._navigator.plan]
        if not self._goal or plan != self._replaced_plan:
            yield from self._adopt_plan(plan, timeout_seconds)
        is_stalled = yield from self._wait_for_progress()
        if is_stalled:
            yield from self._end_goal(timeout_seconds, keep_goal=True)
        self._replaced_plan = self._compute_remaining_plan(is_stalled, len(plan))
        self._navigator.plan = self._replaced_plan
        # Nav2 can move far between two views. The readings between them show that it was no jump.
        self._builder.max_odometry_jump = MAX_ODOMETRY_JUMP if self._has_jumped else math.inf

    def halt(self) -> None:
        """Cancel the goal without waiting."""
        self._client.cancel_goal()
        self._builder.max_odometry_jump = MAX_ODOMETRY_JUMP

    def _adopt_plan(self, plan: list[Action], timeout_seconds: float) -> PollingTask[None]:
        builder = self._builder
        if viewpoint := find_viewpoint(builder.pose, plan, builder.robot.step_length):
            pose = builder.odometry.compose(builder.pose.relative_pose_to(viewpoint.pose))
            self._viewpoint, goal = viewpoint, self._goal
            if (
                isinstance(goal, NavigateGoal)
                and _measure_distance(goal.pose, pose) < SAME_VIEWPOINT_METRES
            ):
                return
            yield from self._end_goal(timeout_seconds)
            self._send_goal(NavigateGoal(self._extend_short_goal(pose)))
            return
        turns = list(takewhile(lambda action: action == plan[0], plan))
        self._later_turns = plan[len(turns) :]
        rotation_since_view = math.remainder(self._odometry.yaw - builder.odometry.yaw, math.tau)
        end_yaw = self._yaw - rotation_since_view + sum_turns(turns)
        if (
            isinstance(self._goal, SpinGoal)
            and abs(end_yaw - self._spin_end_yaw) < SAME_SPIN_RADIANS
        ):
            return
        yield from self._end_goal(timeout_seconds)
        self._update_odometry()
        self._spin_end_yaw = end_yaw
        if abs(end_yaw - self._yaw) >= MIN_SPIN_RADIANS:
            self._send_goal(SpinGoal(end_yaw - self._yaw))

    def _extend_short_goal(self, pose: Pose) -> Pose:
        """Nav2 would count a goal within its tolerance as reached, and not move."""
        start, tolerance = self._update_odometry(), self._settings.goal_tolerance
        if _measure_distance(start, pose) > tolerance + MIN_GOAL_MARGIN_METRES:
            return pose
        bearing = math.atan2(pose.y - start.y, pose.x - start.x)
        extension = max(
            tolerance, tolerance + MIN_GOAL_MARGIN_METRES - _measure_distance(start, pose)
        )
        return pose._replace(yaw=bearing).compose(Pose(extension, 0.0, pose.yaw - bearing))

    def _send_goal(self, goal: Goal) -> None:
        self._client.send_goal(goal)
        self._goal, self._goal_start = goal, self._odometry

    def _end_goal(self, timeout_seconds: float, keep_goal: bool = False) -> PollingTask[None]:
        """Wait for the result, because spin and navigate_to_pose would otherwise both drive."""
        if self._goal:
            self._client.cancel_goal()
            try:
                yield from poll_until(
                    lambda: self._update_odometry() and not self._is_goal_active(),
                    timeout_seconds,
                    lambda: "Nav2 to cancel its goal. The robot may still be moving.",
                    self._read_time,
                )
            finally:
                self._goal = self._goal if keep_goal else None

    def _is_goal_active(self) -> bool:
        return bool(self._goal) and self._client.get_goal_state() is GoalState.ACTIVE

    def _wait_for_progress(self) -> PollingTask[bool]:
        """Wait for one action's motion or the goal's end. Return whether the wait timed out."""

        def has_progressed() -> bool:
            motion = self._builder.odometry.relative_pose_to(self._update_odometry())
            return (
                not self._is_goal_active()
                or math.hypot(motion.x, motion.y) >= self._builder.robot.step_length
                or abs(motion.yaw) >= TURN_ANGLE_RADIANS
            )

        deadline = self._read_time() + self._settings.progress_timeout
        while not has_progressed():
            if self._read_time() > deadline:
                return True
            yield
        return False

    def _compute_remaining_plan(self, is_stalled: bool, action_count: int) -> list[Action]:
        goal, viewpoint, builder = self._goal, self._viewpoint, self._builder
        if goal is None:  # the spin was too small to send
            return self._later_turns
        pose = builder.pose.compose(builder.odometry.relative_pose_to(self._odometry))
        state = self._client.get_goal_state()
        if state is GoalState.ACTIVE:
            if isinstance(goal, NavigateGoal) and viewpoint:
                return plan_route(builder.semantic_map.occupancy, pose, viewpoint, action_count)
            return to_turn_actions(self._spin_end_yaw - self._yaw) + self._later_turns
        self._goal = None
        if is_stalled:
            self._record_failure(
                goal, pose, f"No progress in {self._settings.progress_timeout:g} s."
            )
        elif state is GoalState.ABORTED:
            self._record_failure(goal, pose, self._client.failure_message)
        elif state is GoalState.SUCCEEDED and isinstance(goal, SpinGoal):
            return self._later_turns
        elif state is GoalState.SUCCEEDED and viewpoint:
            if _measure_distance(self._goal_start, self._odometry) >= MIN_TRAVEL_METRES:
                self._failure_count = 0
                return plan_sweep(pose.yaw, viewpoint)
            self._record_failure(goal, pose, "It succeeded without moving. Check goal_tolerance.")
        return []

    def _record_failure(self, goal: Goal, pose: Pose, cause: str) -> None:
        self._failure_count += 1
        if self._failure_count >= MAX_CONSECUTIVE_FAILURES:
            raise EqaError(
                f"Nav2 failed {self._failure_count} goals without reaching a viewpoint. "
                f"{cause or 'Its log has the cause.'}"
            )
        if isinstance(goal, NavigateGoal) and self._viewpoint:
            radius = BLOCKED_RADIUS_METRES * self._failure_count
            block_area(self._builder.semantic_map.occupancy, self._viewpoint.pose, radius, pose)

    def _update_odometry(self) -> Pose:
        pose, now = self._read_odometry(), self._read_time()
        if pose is not self._odometry:
            motion = self._odometry.relative_pose_to(pose)
            limit = max(MAX_ODOMETRY_JUMP, MAX_BASE_SPEED * (now - self._odometry_time))
            self._has_jumped |= is_odometry_jump(self._odometry, pose, limit)
            self._odometry, self._odometry_time, self._yaw = pose, now, self._yaw + motion.yaw
        return pose


def _measure_distance(first: Pose, second: Pose) -> float:
    return math.dist(first[:2], second[:2])
