"""Runs the base driver on a simulated differential drive, in deterministic simulated time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from eqa_core.camera import Camera
from eqa_core.motion import Action, Pose
from eqa_core.observation import Observation
from eqa_core.results import Navigator
from eqa_core.robot import RobotConfig
from eqa_sim_bridge.differential_drive import ActuationNoise
from eqa_sim_bridge.hardware import IDEAL_HARDWARE, HardwareConfig
from eqa_sim_bridge.scenarios.start_area import find_start_exclusions
from eqa_sim_bridge.simulator import Capture, Simulator
from eqa_sim_bridge.world import World
from pemr_nav.base.driver import (
    CONTROL_PERIOD_SECONDS,
    BaseDriver,
    DriverCommand,
    DriverResult,
)
from pemr_nav.base.free_space import request_predicted_scan
from pemr_nav.base.laser_scan import Scan
from pemr_nav.base.limits import BaseLimits

TICKS_PER_DEPTH_FRAME = 8  # 5 Hz
TICKS_PER_SCAN = 6  # 6.7 Hz
TICKS_PER_DECISION = 4  # simulated inference time, during which the robot keeps moving


class DriveConfig(NamedTuple):
    """How the simulated robot moves, and its sensors."""

    continuous: bool = False
    depth: bool = True  # for the navigator and the collision monitor
    depth_pitch: float = 0.0  # radians downward, of the depth camera only
    hardware: HardwareConfig = IDEAL_HARDWARE
    nav2: bool = False  # with `continuous`: a model of Nav2 replaces the base driver

    def create_robot(
        self, world: World, pose: Pose, navigator: Navigator, route: Sequence[Pose] = ()
    ) -> Simulator:
        """Return a discrete or continuous simulator at `pose`. Scenarios put hazards on `route`."""
        if self.nav2:
            from eqa_lab.nav2_simulator import Nav2Simulator  # it imports PyTorch

            return Nav2Simulator(world, pose, navigator, self.hardware, route)
        if self.continuous:
            return ContinuousSimulator(
                world, pose, navigator, self.depth, self.depth_pitch, self.hardware, route
            )
        return Simulator(world, pose, self.hardware, route)


DISCRETE_DRIVE = DriveConfig()


class ContinuousSimulator(Simulator):
    """The collision monitor uses `depth`, the scan and the floor that `navigator` predicts."""

    def __init__(
        self,
        world: World,
        pose: Pose,
        navigator: Navigator,
        depth: bool,
        depth_pitch: float = 0.0,
        hardware: HardwareConfig = IDEAL_HARDWARE,
        route: Sequence[Pose] = (),
    ) -> None:
        super().__init__(world, pose, hardware, route)
        self.drive, self._navigator = self.create_drive(ActuationNoise()), navigator
        rig = self.sensors.rig
        robot = RobotConfig(height=rig.body_height, camera=self.camera)
        exclusions = find_start_exclusions(world, pose, self.start_clearance, rig)
        self._driver = BaseDriver(
            BaseLimits(), robot, self.start_clearance, depth or hardware.scan, exclusions
        )
        camera = rig.depth
        if hardware.robot == IDEAL_HARDWARE.robot:
            camera = Camera(mount_height=camera.mount_height, pitch=depth_pitch)
        self._depth_camera = camera if depth else None
        self._observation: Observation | None = None  # the navigator's latest
        self._tick_count = 0
        self._execute_action(Action.STOP)

    @property
    def odometry(self) -> Pose:
        return self.drive.odometry

    def capture(self, with_depth: bool = True) -> Capture:
        capture = super().capture(with_depth)
        area = self._driver.compute_drivable_area()
        self._observation = replace(capture.observation, drivable_area=area)
        return capture._replace(observation=self._observation)

    def step(self, action: Action) -> bool:
        """Execute `action` through the base driver, and return whether it was blocked."""
        if self._observation and (
            scan := request_predicted_scan(self._navigator, self._observation.view)
        ):
            self._driver.collision_monitor.integrate_scan("predicted", self.drive.odometry, scan)
            self._driver.record_input("predicted", self.drive.time)
        for _ in range(TICKS_PER_DECISION):
            self._tick()
        result = self._execute_action(action)
        if result.fault and not self.fault:
            self.fault = f"The base did not move: {result.fault}"
        return result.collided

    def _execute_action(self, action: Action) -> DriverResult:
        self._driver.submit_command(DriverCommand("move", action))
        while not self._driver.results:
            self._tick()
        return self._driver.results.pop()

    def _tick(self) -> None:
        driver, drive, monitor = self._driver, self.drive, self._driver.collision_monitor
        driver.record_input("heartbeat", drive.time)
        driver.on_odometry(drive.odometry, drive.time)
        if self._depth_camera and self._tick_count % TICKS_PER_DEPTH_FRAME == 0:
            depth = self.sensors.capture_depth(self.body_state, self._depth_camera)
            monitor.integrate_depth(drive.odometry, depth.pixels, depth.camera_model)
            driver.record_input("depth", drive.time)
        if self.hardware.scan and self._tick_count % TICKS_PER_SCAN == 0:
            monitor.integrate_scan("scan", drive.odometry, self._capture_scan())
            driver.record_input("scan", drive.time)
        if (velocity := driver.tick(drive.time)) is not None:
            drive.command_velocity(*velocity)
        drive.advance_time(CONTROL_PERIOD_SECONDS)
        self.copy_drive_state(drive)
        self._tick_count += 1

    def _capture_scan(self) -> Scan:
        scanner, ranges = self.sensors.rig.scanner, self.sensors.capture_scan(self.body_state)
        angles = scanner.angle_min, scanner.angle_increment
        return Scan(*angles, ranges, scanner.range_min, scanner.body_from_sensor, scanner.range_max)
