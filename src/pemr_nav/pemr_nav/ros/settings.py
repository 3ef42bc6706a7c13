"""ROS parameters of the navigator and the base driver."""

from dataclasses import dataclass

from eqa_core import EqaError
from eqa_core.episode import DEFAULT_MAX_MEMORY_AGE_SECONDS, DEFAULT_NAVIGATOR, get_action_limit
from eqa_core.robot import MAX_DIMENSION_METRES, RobotConfig


@dataclass(frozen=True)
class FootprintSettings:
    """Read by both nodes, so that the planner and the collision monitor use the same body."""

    robot_radius: float = RobotConfig.radius  # metres
    robot_height: float = RobotConfig.height  # metres
    # Metres around the start that the user declares free. 0 is what the mount needs, up to 0.5 m.
    start_clearance: float = 0.0

    def __post_init__(self) -> None:
        if not self.start_clearance >= 0:
            raise EqaError(
                f"The parameter start_clearance is {self.start_clearance}; expected 0 m or more."
            )
        for name in ("robot_radius", "robot_height"):
            if not 0 < (value := getattr(self, name)) <= MAX_DIMENSION_METRES:
                raise EqaError(
                    f"The parameter {name} is {value}; "
                    f"expected more than 0 and at most {MAX_DIMENSION_METRES:g} m."
                )

    def to_robot_config(self) -> RobotConfig:
        """Return the default robot with this footprint radius and height."""
        return RobotConfig(radius=self.robot_radius, height=self.robot_height)


@dataclass(frozen=True)
class StartSettings:
    start_exclusions: str = ""  # polygons that start_clearance does not cover; see parse_polygons


@dataclass(frozen=True)
class NavigatorSettings:
    navigator: str = DEFAULT_NAVIGATOR
    image_topic: str = "camera/image_raw"
    depth_topic: str = "camera/depth/image_raw"  # without a publisher, depth is predicted
    odom_topic: str = "odom"
    scan_topic: str = "scan"  # adds obstacles to the map
    map_frame: str = "map"  # of AMCL or slam_toolbox; "none" ignores them
    map_topic: str = "map"  # their occupancy grid, which seeds the map
    first_question: str = ""  # asked at startup
    weights: str = ""  # a directory like models/; empty selects the shipped weights
    device: str = "auto"
    seed: int = 0  # for the `random` control
    max_actions: int = get_action_limit("anywhere")  # for questions that set no limit
    ready_timeout: float = 120.0  # seconds; the simulator compiles its kernels on first use
    step_timeout: float = 10.0
    answer_timeout: float = 60.0
    max_memory_age: float = DEFAULT_MAX_MEMORY_AGE_SECONDS  # an older observation is checked
    map_file: str = ""  # loaded if it exists, and saved as the map changes

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise EqaError(f"The parameter seed is {self.seed}; expected 0 or more.")
        if not self.max_memory_age >= 0:
            raise EqaError(
                f"The parameter max_memory_age is {self.max_memory_age}; expected 0 s or more."
            )
        for name in ("max_actions", "ready_timeout", "step_timeout", "answer_timeout"):
            if not (value := getattr(self, name)) > 0:
                raise EqaError(f"The parameter {name} is {value}; expected more than 0.")
