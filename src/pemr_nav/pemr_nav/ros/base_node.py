"""The base driver node: executes eqa/command by publishing velocities on cmd_vel."""

import math
from typing import Any

from std_msgs.msg import Bool, Empty

from eqa_core.camera_model import ODOM_FRAME
from eqa_core.motion import Action, Pose
from eqa_core.ros.cameras import LATEST_BEST_EFFORT_QOS
from eqa_core.ros.clock import NodeClock
from eqa_core.ros.commands import CommandServer
from eqa_core.ros.node import EqaNode, HealthStatus
from eqa_interfaces.msg import MotionResult
from pemr_nav.base.collision_monitor import compile_kernels
from pemr_nav.base.driver import (
    CONTROL_PERIOD_SECONDS,
    MAX_INPUT_AGE_SECONDS,
    RANGE_SENSORS,
    BaseDriver,
    DriverCommand,
)
from pemr_nav.base.faults import HAZARD_DESCRIPTIONS, describe_missing_clearance
from pemr_nav.base.limits import BaseLimits
from pemr_nav.base.polygons import parse_polygons
from pemr_nav.ros.base_sensors import BaseSensors, SensorTopics
from pemr_nav.ros.cmd_vel import (
    DRIVER_NODE_NAME,
    DRIVING_TOPIC,
    VelocityPublisher,
    VelocitySettings,
)
from pemr_nav.ros.drivable_area_topics import DrivableAreaPublisher
from pemr_nav.ros.radius_check import RadiusCheck
from pemr_nav.ros.settings import FootprintSettings, StartSettings

# Motion within the first seconds of odometry may mean that a killed driver left the base moving.
RUNAWAY_CHECK_SECONDS = 3.0
RUNAWAY_MOTION_THRESHOLD = 0.02  # metres or radians
CONTROLLER_DISCOVERY_SECONDS = 1.0  # allowed for another controller to appear in the graph
SHUTDOWN_HALT_SECONDS = 2 * MAX_INPUT_AGE_SECONDS["heartbeat"]  # halt if a heartbeat is this recent
WARNING_THROTTLE_SECONDS = 30.0
SHUTDOWN_FAULT = "The base driver was shut down."


class BaseDriverNode(EqaNode):
    def __init__(self, **options: Any) -> None:
        super().__init__(DRIVER_NODE_NAME, **options)
        topics, footprint = self.read_settings(SensorTopics), self.read_settings(FootprintSettings)
        limits, velocity = self.read_settings(BaseLimits), self.read_settings(VelocitySettings)
        compile_kernels()
        self._node_clock = clock = NodeClock(self)
        self._driver = driver = BaseDriver(
            limits,
            footprint.to_robot_config(),
            footprint.start_clearance,
            has_range_sensors=topics.has_depth or topics.has_scan,
            start_exclusions=parse_polygons(self.read_settings(StartSettings).start_exclusions),
        )
        self._cmd_vel = VelocityPublisher(self, velocity, self._on_foreign_velocity)
        self._radius_check = RadiusCheck(self, velocity.cmd_vel_topic)
        self._sensors = BaseSensors(self, topics, driver, clock)
        driver.connection_error = self._cmd_vel.connect() or self._radius_check.get_error()
        self._runaway_check_seconds, self._may_be_runaway = 0.0, True
        self._first_pose: Pose | None = None
        self._last_tick_time, self._was_publishing = -math.inf, False
        self._driving_publisher = self.create_publisher(Bool, DRIVING_TOPIC, 1)
        self._area_publisher = DrivableAreaPublisher(self)
        self._command_server = CommandServer(self, self._on_command)
        self.create_subscription(
            Empty,
            "eqa/heartbeat",
            lambda _: driver.record_input("heartbeat", clock.get_seconds()),
            LATEST_BEST_EFFORT_QOS,
        )
        self.create_steady_timer(CONTROL_PERIOD_SECONDS, self._on_timer)
        if self.get_parameter("use_sim_time").value:  # /clock may run faster than wall time
            self.create_timer(CONTROL_PERIOD_SECONDS, self._on_timer)
        values = ", ".join(f"{k} {v:g}" for k, v in (vars(footprint) | vars(limits)).items())
        self.get_logger().info(f"Limits in force (m, rad, s): {values}")
        self.get_logger().info("Ready. Nothing moves until a question is asked.")

    def get_health(self) -> HealthStatus:
        driver, monitor = self._driver, self._driver.collision_monitor
        now = self._node_clock.get_seconds()
        values: dict[str, object] = {
            f"{name} age (s)": driver.get_input_age(name, now) for name in MAX_INPUT_AGE_SECONDS
        }
        values["start clearance (m)"] = float(monitor.start_clearance)
        values["blind radius (m)"] = float(monitor.blind_radius)
        values["last step refused"] = HAZARD_DESCRIPTIONS[driver.last_hazard]
        values |= monitor.floor_estimator.get_diagnostics() | self._sensors.get_clock_offsets()
        warnings = [driver.connection_error, *self._sensors.get_errors()]
        if driver.is_input_stale("odometry", now):
            warnings.append("Odometry is missing or invalid. Check odom_topic.")
        else:
            warnings.append(driver.get_sensor_error(now))
        depth = self._sensors.depth
        if depth and all(math.isinf(driver.get_input_age(name, now)) for name in RANGE_SENSORS):
            warnings.append(
                f"No depth on {depth.topic}, and no scan: "
                "using the predicted floor only, at blind_speed."
            )
        if self._node_clock.is_sim_clock_stopped:
            warnings.append("use_sim_time is true, but /clock does not advance: using wall time.")
        if math.isfinite(monitor.blind_radius) or driver.last_hazard:
            warnings.append(describe_missing_clearance(monitor))
        if driver.last_hazard:
            warnings.append(f"The last step was refused: {values['last step refused']}.")
        warnings.append(driver.get_motion_warning())
        return HealthStatus(values, " ".join(filter(None, warnings)))

    def prepare_shutdown(self) -> None:
        self._command_server.close(SHUTDOWN_FAULT)
        self._halt_question(SHUTDOWN_FAULT)

    def prepare_suspend(self) -> None:
        """Stop the base before Ctrl-Z suspends the process."""
        self._halt_question("The base driver was suspended.")

    def _halt_question(self, cause: str) -> None:
        now = self._node_clock.get_seconds()
        if self._driver.get_input_age("heartbeat", now) < SHUTDOWN_HALT_SECONDS:
            self._driver.halt(cause)
        self._run_tick(now)

    def _on_timer(self) -> None:
        now = self._node_clock.get_seconds()
        self._driver.connection_error = self._cmd_vel.connect() or self._radius_check.get_error()
        if now - self._last_tick_time > CONTROL_PERIOD_SECONDS / 2:
            self._run_tick(now)

    def _run_tick(self, now: float) -> None:
        self._last_tick_time = now
        if self._may_be_runaway and not self._driver.connection_error:
            self._check_runaway(now)
        if (velocity := self._driver.tick(now)) is not None:
            self._driving_publisher.publish(Bool(data=any(velocity)))
            self._cmd_vel.publish(*velocity)
        elif self._was_publishing:
            self._driving_publisher.publish(Bool(data=False))
        self._was_publishing = velocity is not None
        has_succeeded = any(not result.fault for result in self._driver.results)
        if has_succeeded and (area := self._driver.compute_drivable_area()):
            self._area_publisher.publish_area(area, self.create_header(ODOM_FRAME))
        while self._driver.results:
            command_id, collided, fault = self._driver.results.pop(0)
            result = MotionResult(id=command_id, collided=collided, fault=fault, next_frame=True)
            self._command_server.publish_result(result)

    def _check_runaway(self, now: float) -> None:
        """Brake if the base may still hold the last velocity of a driver that was killed."""
        pose = self._driver.pose
        is_runaway = not self._driver.is_input_stale("heartbeat", now)
        # Odometry may be discovered long after the base is.
        if pose and not self._driver.is_input_stale("odometry", now):
            self._runaway_check_seconds += CONTROL_PERIOD_SECONDS
            self._first_pose = self._first_pose or pose
            motion = max(map(abs, self._first_pose.relative_pose_to(pose)))
            is_due = self._runaway_check_seconds > CONTROLLER_DISCOVERY_SECONDS
            if is_due and motion > RUNAWAY_MOTION_THRESHOLD:
                is_runaway |= not self._cmd_vel.has_other_controllers()
                self._may_be_runaway = False
        if is_runaway:
            self._driver.brake.apply()
        if is_runaway or self._runaway_check_seconds > RUNAWAY_CHECK_SECONDS:
            self._may_be_runaway = False

    def _on_foreign_velocity(self, is_zero: bool) -> None:
        self._may_be_runaway, now = False, self._node_clock.get_seconds()
        self._driver.on_foreign_velocity(is_zero, now)
        if self._was_publishing:
            self._run_tick(now)

    def _on_command(self, command_id: str, action: Action) -> None:
        if self._may_be_runaway:
            self._driver.brake.apply()
            self._may_be_runaway = False
        if action == Action.STOP and (warning := self.get_health().warning):
            self.get_logger().warning(warning, throttle_duration_sec=WARNING_THROTTLE_SECONDS)
        self._driver.submit_command(DriverCommand(command_id, action))
