"""The two topics that carry a DrivableArea from the base driver to the navigator."""

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid
from rclpy.node import Node
from std_msgs.msg import Header

from eqa_core.drivable_area import DrivableArea
from eqa_core.ros.geometry import to_pose_message
from eqa_core.ros.grids import to_grid_message
from eqa_core.sensor_messages import from_pose_message

GRID_TOPIC = "eqa/drivable_area"
MOVE_GOAL_TOPIC = "eqa/move_goal"


class DrivableAreaPublisher:
    def __init__(self, node: Node) -> None:
        self._grid_publisher = node.create_publisher(OccupancyGrid, GRID_TOPIC, 1)
        self._goal_publisher = node.create_publisher(PoseStamped, MOVE_GOAL_TOPIC, 1)

    def publish_area(self, area: DrivableArea, header: Header) -> None:
        self._goal_publisher.publish(
            PoseStamped(header=header, pose=to_pose_message(area.move_goal))
        )
        self._grid_publisher.publish(
            to_grid_message(area.cells, area.resolution, area.origin, header)
        )


class DrivableAreaSubscriber:
    def __init__(self, node: Node) -> None:
        self._grid: OccupancyGrid | None = None
        self._goal: PoseStamped | None = None
        node.create_subscription(OccupancyGrid, GRID_TOPIC, self._on_grid, 1)
        node.create_subscription(PoseStamped, MOVE_GOAL_TOPIC, self._on_goal, 1)

    def take_area(self) -> DrivableArea | None:
        """Return the area received since the last call; None if it is incomplete or malformed."""
        grid, goal, self._grid, self._goal = self._grid, self._goal, None, None
        if grid is None or goal is None:
            return None
        info = grid.info
        origin, move_goal = from_pose_message(info.origin), from_pose_message(goal.pose)
        has_cells = 0 < len(grid.data) == info.height * info.width and 0 < info.resolution < np.inf
        if not (origin and move_goal and has_cells):
            return None
        cells = np.frombuffer(grid.data, np.int8).reshape(info.height, info.width)
        return DrivableArea(cells, info.resolution, origin, move_goal)

    def _on_grid(self, grid: OccupancyGrid) -> None:
        self._grid = grid

    def _on_goal(self, goal: PoseStamped) -> None:
        self._goal = goal
