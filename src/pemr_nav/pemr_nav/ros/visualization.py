"""Publishes the navigator's state for rviz and the live page."""

import json
from collections.abc import Iterable
from itertools import accumulate

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid, Path
from sensor_msgs.msg import Image
from std_msgs.msg import ColorRGBA, Header, String
from visualization_msgs.msg import Marker, MarkerArray

from eqa_core.camera_model import BASE_FRAME
from eqa_core.motion import ORIGIN, Action, Pose
from eqa_core.overlays import draw_path_overlay, draw_segmentation_overlay
from eqa_core.results import Decision, MapSnapshot, Navigator
from eqa_core.ros.geometry import to_pose_message
from eqa_core.ros.grids import to_grid_message
from eqa_core.ros.images import to_rgb_message
from eqa_core.ros.markers import make_text_marker
from eqa_core.ros.node import LATCHED_QOS, EqaNode
from eqa_core.sensor_messages import to_nanoseconds
from pemr_nav.known_objects import list_known_objects
from pemr_nav.ros.sensor_sync import SensorSynchronizer
from pemr_nav.search.navigator import MapNavigator

PATH_HEIGHT_METRES = 0.05  # above the map and rugs
# Publishing a long route or a map takes longer than a decision, so both are rate-limited.
ROUTE_PERIOD_SECONDS = 0.1
MAP_PERIOD_SECONDS = 0.5
OBJECTS_PERIOD_SECONDS = 2.0
# (z, text height) in metres
CAPTION_STYLE = (3.2, 0.35)
ROOM_LABEL_STYLE = (2.2, 0.3)
OBJECT_LABEL_STYLE = (1.2, 0.14)
TEXT_COLOR = ColorRGBA(r=1.0, g=0.85, b=0.1, a=1.0)
EMPTY_MAP_SNAPSHOT = MapSnapshot(np.full((1, 1), -1, np.int8), 1.0, ORIGIN, ())


class Visualizer:
    def __init__(self, node: EqaNode, sensors: SensorSynchronizer, navigator: Navigator) -> None:
        self._sensors, self._navigator = sensors, navigator
        self._route = node.create_publisher(Path, "eqa/route", LATCHED_QOS)
        self._fragment = node.create_publisher(Path, "eqa/fragment", LATCHED_QOS)
        self._path_mask = node.create_publisher(Image, "eqa/path_mask", LATCHED_QOS)
        self._segmentation = node.create_publisher(Image, "eqa/segmentation", LATCHED_QOS)
        self._caption = node.create_publisher(Marker, "eqa/caption", LATCHED_QOS)
        self._map = node.create_publisher(OccupancyGrid, "eqa/map", LATCHED_QOS)
        self._map_path_mask = node.create_publisher(OccupancyGrid, "eqa/map_path_mask", LATCHED_QOS)
        self._labels = node.create_publisher(MarkerArray, "eqa/map_labels", LATCHED_QOS)
        self._objects = node.create_publisher(String, "eqa/objects", LATCHED_QOS)
        self._route_poses: list[PoseStamped] = []
        self._route_changed = self._map_changed = self._objects_changed = False
        self._pending_fragment: tuple[int, tuple[Action, ...]] | None = (
            None  # (stamp in ns, fragment)
        )
        node.create_steady_timer(ROUTE_PERIOD_SECONDS, self._publish_route)
        node.create_steady_timer(MAP_PERIOD_SECONDS, self._publish_map)
        node.create_steady_timer(OBJECTS_PERIOD_SECONDS, self._publish_objects)

    def mark_map_changed(self) -> None:
        """Publish the map again, once it has a subscriber."""
        self._map_changed = True

    def start_episode(self, question: str) -> None:
        """Clear the route and show `question` as the caption."""
        self._route_poses, self._route_changed, self._pending_fragment = [], True, None
        self.publish_caption(question)

    def publish_caption(self, text: str) -> None:
        """Show `text` above the robot."""
        # A robot whose odometry frame is tb3/odom has the base frame tb3/base_link.
        prefix, separator, _ = self._sensors.odometry_header.frame_id.rpartition("/")
        header = Header(frame_id=f"{prefix}{separator}{BASE_FRAME}")
        marker = _make_label(text, header, ORIGIN, *CAPTION_STYLE)
        marker.frame_locked = True
        self._caption.publish(marker)

    def publish_step(self, rgb: np.ndarray, header: Header, decision: Decision | None) -> None:
        """Publish the overlays of a level (H, W, 3) frame. No `decision` only extends the route."""
        self._pending_fragment = to_nanoseconds(header.stamp), decision.fragment if decision else ()
        self._map_changed = True
        self.publish_pending_fragment()
        has_subscribers = any(
            publisher.get_subscription_count()
            for publisher in (self._path_mask, self._segmentation)
        )
        if decision and has_subscribers and (masks := self._navigator.get_masks()):
            path = draw_path_overlay(rgb, masks.path)
            classes = draw_segmentation_overlay(rgb, masks.classes)
            self._path_mask.publish(to_rgb_message(path, header))
            self._segmentation.publish(to_rgb_message(classes, header))

    def publish_pending_fragment(self) -> None:
        """Publish the fragment once its frame's odometry, which may arrive later, is available."""
        if self._pending_fragment is None or self._sensors.odometry.is_pending(
            self._pending_fragment[0]
        ):
            return
        if pose := self._sensors.odometry.get_reading(self._pending_fragment[0]):
            fragment_poses = self._to_stamped_poses(
                accumulate(self._pending_fragment[1], Pose.apply_action, initial=pose)
            )
            self._pending_fragment, self._route_changed = None, True
            self._route_poses += fragment_poses[:1]
            self._fragment.publish(Path(header=self._sensors.odometry_header, poses=fragment_poses))

    def _publish_route(self) -> None:
        if self._route_changed:
            self._route.publish(Path(header=self._sensors.odometry_header, poses=self._route_poses))
            self._route_changed = False

    def _publish_map(self) -> None:
        has_subscribers = any(
            publisher.get_subscription_count()
            for publisher in (self._map, self._map_path_mask, self._labels, self._objects)
        )
        if not (self._map_changed and has_subscribers):
            return
        snapshot = self._navigator.get_map_snapshot() or EMPTY_MAP_SNAPSHOT
        header = self._sensors.odometry_header
        self._map_changed, self._objects_changed = False, True
        self._map.publish(
            to_grid_message(snapshot.cells, snapshot.resolution, snapshot.origin, header)
        )
        path_percent = np.zeros((1, 1)) if snapshot.path_mask is None else 100 * snapshot.path_mask
        self._map_path_mask.publish(
            to_grid_message(
                path_percent.round().astype(np.int8), snapshot.resolution, snapshot.origin, header
            )
        )
        markers = [Marker(header=header, action=Marker.DELETEALL)]
        for index, (name, x, y, color) in enumerate(snapshot.markers):
            pose, is_room = snapshot.origin.compose(Pose(x, y, 0.0)), color is None
            label = name if color is None else f"{color} {name}"
            style = ROOM_LABEL_STYLE if is_room else OBJECT_LABEL_STYLE
            markers.append(_make_label(label, header, pose, *style))
            markers[-1].ns, markers[-1].id = "rooms" if is_room else "things", index
        self._labels.publish(MarkerArray(markers=markers))

    def _publish_objects(self) -> None:
        is_due = self._objects_changed and self._objects.get_subscription_count()
        if is_due and isinstance(self._navigator, MapNavigator):
            self._objects_changed = False
            objects = list_known_objects(self._navigator.map_builder)
            self._objects.publish(String(data=json.dumps(objects)))

    def _to_stamped_poses(self, poses: Iterable[Pose]) -> list[PoseStamped]:
        header = self._sensors.odometry_header
        return [
            PoseStamped(header=header, pose=to_pose_message(p, PATH_HEIGHT_METRES)) for p in poses
        ]


def _make_label(text: str, header: Header, pose: Pose, height: float, size: float) -> Marker:
    return make_text_marker(text, header, to_pose_message(pose, height), size, TEXT_COLOR)
