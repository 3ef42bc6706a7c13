"""The `sim` node: a simulated robot driven by eqa/command, or by cmd_vel in continuous mode."""

import math
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import OccupancyGrid
from rosgraph_msgs.msg import Clock
from visualization_msgs.msg import MarkerArray

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.camera_model import ODOM_FRAME
from eqa_core.episode import SIMULATORS
from eqa_core.hardware_names import ROBOT_PRESETS, SENSOR_MODES
from eqa_core.motion import Action
from eqa_core.profile import Profile
from eqa_core.requests import read_request
from eqa_core.ros.commands import CommandServer
from eqa_core.ros.geometry import to_stamp_message
from eqa_core.ros.graph_probe import check_no_other_sensors
from eqa_core.ros.node import LATCHED_QOS, EqaNode, HealthStatus, parse_optional_path
from eqa_interfaces.msg import MotionResult, Question
from eqa_interfaces.srv import ResetSim
from eqa_sim_bridge.differential_drive import ActuationNoise
from eqa_sim_bridge.exploration_episodes import prepare_any_episode
from eqa_sim_bridge.hardware import HardwareConfig
from eqa_sim_bridge.ros.sensors import SCAN_PERIOD_SECONDS, SensorPublisher
from eqa_sim_bridge.ros.visualization import make_ground_truth_map, make_house_markers
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import WorldOptions, make_camera

REPUBLISH_PERIOD_SECONDS = 0.2
CLOCK_PERIOD_SECONDS = 0.02
ODOMETRY_PERIOD_SECONDS = 1 / 30  # in continuous mode
IMAGE_PERIOD_SECONDS = 1 / 15  # in continuous mode
# Caps simulated time per update, so that odometry does not jump after the process stalls.
MAX_ADVANCE_SECONDS = 0.1


@dataclass(frozen=True)
class SimSettings:
    """The node's ROS parameters."""

    house: str = ""  # a seed or a path; if empty, selected by `seed`
    question: str = ""  # if empty, sampled from those that the house can answer
    start: str = "30"
    simulator: str = SIMULATORS[0]
    furniture: str = ""  # .sh3f libraries or directories of them, separated as in PATH
    seed: int = 0
    weights: str = ""  # the directory of the answer prior that filters sampled questions
    step_time: float = 0.0  # delay per action in seconds, for visualisation
    camera_height: float = Camera.mount_height
    picture_scale: int = 0  # multiple of 128x96; 0 uses the profile's scale
    continuous: bool = False
    enable_stamped_cmd_vel: bool = False
    sensors: str = SENSOR_MODES[0]
    robot: str = ROBOT_PRESETS[0]
    scenario: str = ""  # comma-separated SCENARIOS
    sensor_error: str = ""  # comma-separated NAME=VALUE, for fields of SensorErrors
    scan: bool = False  # publish a laser scan
    exclusive: bool = False  # exit if another node publishes odometry, images or scans here

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise EqaError(f"The parameter seed is {self.seed}; expected 0 or more.")
        if not 0 <= self.step_time < math.inf:
            raise EqaError(
                f"The parameter step_time is {self.step_time}; expected 0 or more seconds."
            )


class SimNode(EqaNode):
    def __init__(self, **options: Any) -> None:
        super().__init__("sim", **options)
        self._settings = settings = self.read_settings(SimSettings)
        furniture = tuple(Path(part) for part in settings.furniture.split(os.pathsep) if part)
        self._profile, self._actuation_noise = (
            self.read_settings(Profile),
            self.read_settings(ActuationNoise),
        )
        self._hardware = HardwareConfig.from_options(
            settings.sensors,
            settings.robot,
            [settings.scenario],
            [settings.sensor_error],
            settings.scan,
            settings.seed,
        )
        camera_height = self._hardware.resolve_camera_height(settings.camera_height)
        camera = make_camera(self._profile, camera_height, settings.picture_scale)
        self._world_options = WorldOptions(settings.simulator.lower(), furniture, camera)
        self.sensors = SensorPublisher(self, settings.scan)
        self._map_publisher = self.create_publisher(OccupancyGrid, "eqa/true_map", LATCHED_QOS)
        self._marker_publisher = self.create_publisher(MarkerArray, "eqa/house", LATCHED_QOS)
        self._start_episode(settings.house, settings.question, settings.start, settings.seed)

        if settings.continuous:
            message_type = TwistStamped if settings.enable_stamped_cmd_vel else Twist
            self.create_subscription(message_type, "cmd_vel", self._on_velocity, 10)
            self.create_steady_timer(ODOMETRY_PERIOD_SECONDS, self._on_odometry_timer)
            self.create_steady_timer(IMAGE_PERIOD_SECONDS, self._on_image_timer)
        else:
            self._command_server = CommandServer(self, self._on_command)
            self.create_steady_timer(REPUBLISH_PERIOD_SECONDS, self.sensors.republish_frame)
        if settings.exclusive:
            self.create_steady_timer(REPUBLISH_PERIOD_SECONDS, lambda: check_no_other_sensors(self))
        if settings.scan:
            self.create_steady_timer(SCAN_PERIOD_SECONDS, self._on_scan_timer)
        self.create_steady_timer(REPUBLISH_PERIOD_SECONDS, self._publish_house_markers)
        self.create_service(ResetSim, "sim/reset", self.reset_episode)
        self.create_publisher(Question, "sim/first_question", LATCHED_QOS).publish(
            Question(
                question=self.episode.user_question.text,
                max_actions=self.episode.get_action_limit(settings.start),
            )
        )
        if self.get_parameter("use_sim_time").value:
            clock = self.create_publisher(Clock, "/clock", 1)
            self.create_steady_timer(
                CLOCK_PERIOD_SECONDS,
                lambda: clock.publish(Clock(clock=to_stamp_message(time.time_ns()))),
            )

    def get_health(self) -> HealthStatus:
        values = {
            "house": self.episode.world.house.name,
            "moves": self._move_count,
            "collisions": self.simulator.contacts,
            "falls": self.simulator.falls,
        }
        return HealthStatus(values, self.simulator.fault)

    def _start_episode(self, house: str, question: str, start: str, seed: int) -> None:
        weights = parse_optional_path(self._settings.weights)
        parsed_question = read_request(self._profile, question) if question else None
        episode = prepare_any_episode(
            house or None, parsed_question, start, seed, weights, self._world_options
        )
        world, hardware = episode.world, replace(self._hardware, seed=seed)
        self.simulator = Simulator(world, episode.start, hardware, episode.trail)
        self.episode = episode
        self._house = house or world.house.name
        # Trigger JIT compilation now, so that the first command does not time out.
        world.apply_action(self.episode.start, Action.FORWARD)
        self.drive = self.simulator.create_drive(self._actuation_noise, seed)
        self.sensors.attach_simulator(self.simulator)
        self._move_count, self._last_advance_time = 0, time.monotonic()
        self._map_publisher.publish(make_ground_truth_map(world, self.create_header(ODOM_FRAME)))
        self._markers_pending = True
        self._publish_house_markers()
        self.get_logger().info(
            f'House {world.house.name}, start {start}: "{self.episode.user_question.text}" '
            f"Ground truth: {self.episode.truth or 'unknown'}"
        )

    def _publish_house_markers(self) -> None:
        """Publish only once there is a subscriber: the markers take longer than an episode."""
        if self._markers_pending and self._marker_publisher.get_subscription_count():
            house, self._markers_pending = self.simulator.environment.house, False
            self._marker_publisher.publish(
                make_house_markers(house, self.episode.target, self.create_header(ODOM_FRAME))
            )

    def reset_episode(self, request: ResetSim.Request, _: ResetSim.Response) -> ResetSim.Response:
        """Handle sim/reset. On failure the current episode is kept."""
        house, start = request.house or self._house, request.start or self._settings.start
        try:
            self._start_episode(house, request.question, start, request.seed)
        except EqaError as error:
            return ResetSim.Response(success=False, message=str(error))
        episode = self.episode
        return ResetSim.Response(
            success=True, question=episode.user_question.text, truth=episode.truth
        )

    def _on_command(self, command_id: str, action: Action) -> None:
        collided = False
        if action != Action.STOP:
            time.sleep(self._settings.step_time)
            collided = bool(self.simulator.step(action))
            self._move_count += 1
        self.sensors.capture_frame()
        stamp = self.sensors.frame_stamp
        fault = "" if action == Action.STOP else self.simulator.fault
        self._command_server.publish_result(
            MotionResult(id=command_id, collided=collided, fault=fault, frame_stamp=stamp)
        )

    def _on_velocity(self, message: Twist | TwistStamped) -> None:
        twist = getattr(message, "twist", message)
        self._advance_drive()
        self.drive.command_velocity(twist.linear.x, twist.angular.z)

    def _advance_drive(self) -> None:
        now, previous_time = time.monotonic(), self._last_advance_time
        self.drive.advance_time(min(now - previous_time, MAX_ADVANCE_SECONDS))
        self._last_advance_time = now
        self.simulator.copy_drive_state(self.drive)
        self.sensors.odometry = self.drive.odometry

    def _on_odometry_timer(self) -> None:
        self._advance_drive()
        self.sensors.publish_odometry()

    def _on_scan_timer(self) -> None:
        if self._settings.continuous:
            self._advance_drive()
        self.sensors.publish_scan()

    def _on_image_timer(self) -> None:
        self._advance_drive()
        self.sensors.capture_frame()
