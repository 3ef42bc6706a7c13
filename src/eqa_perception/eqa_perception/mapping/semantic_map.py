"""The semantic map: occupancy, rooms and objects on one grid."""

import numpy as np

from eqa_core.motion import Pose
from eqa_core.robot import DEFAULT_ROBOT, RobotConfig
from eqa_perception.mapping.change_detection import find_changed_objects, find_fragments
from eqa_perception.mapping.crop_store import CropStore
from eqa_perception.mapping.grid import LayeredGrid
from eqa_perception.mapping.measurement import FrameMeasurement
from eqa_perception.mapping.object_map import (
    IS_DOUBTED,
    IS_REMEMBERED,
    LAST_KEYFRAME,
    ROOM_VOTES,
    VIEW_DIRECTION,
    WEIGHT,
    ObjectMap,
)
from eqa_perception.mapping.occupancy_map import OccupancyMap
from eqa_perception.mapping.room_map import MAX_ROOMS, NO_ROOM, RoomMap
from eqa_perception.mapping.surfaces import extract_surfaces

ROOM_LOOKUP_OFFSET_METRES = 0.35  # from an object's centre towards its viewpoints, off the wall
FRAME_VOTE_WEIGHT = 2
POSITION_VOTE_WEIGHT = 0.5
MIN_ROOM_VOTE = 0.1


class SemanticMap:
    def __init__(self, robot: RobotConfig = DEFAULT_ROBOT, with_occupancy: bool = True) -> None:
        """Without `with_occupancy`, frames do not update the occupancy layers."""
        self.robot, self._with_occupancy = robot, with_occupancy
        self.grid = LayeredGrid()
        self.occupancy = OccupancyMap(self.grid, robot)
        self.rooms = RoomMap(self.grid)
        self.objects = ObjectMap()
        self.crops = CropStore()  # empty unless the MapBuilder has a recognizer
        self.poses: list[Pose] = []  # one per keyframe, in the map frame
        self.is_explored = False  # an "explore" command has finished
        self.route_start = 0  # index into `poses`, from which they are consecutive
        self.keyframe_rooms: list[int] = []  # the camera's room, or NO_ROOM
        self.time = 0.0  # seconds since the map began; its owner advances it
        self.keyframe_times: list[float] = []
        self.removed_rows = self.objects.rows.copy()  # of objects removed since `begin_question`

    def integrate_frame(self, pose: Pose, measurement: FrameMeasurement) -> None:
        """Add a keyframe taken at `pose`, in the map frame."""
        pose = Pose(*map(float, pose))
        self.grid.expand_around(pose.x, pose.y)
        if self._with_occupancy:
            surfaces = extract_surfaces(measurement, self.robot.height)
            self.occupancy.integrate_frame(pose, surfaces, float(measurement.camera_height))
        room = self.rooms.integrate_frame(pose, measurement, self.time)
        for target, source in self.rooms.merged_pairs:
            self.objects.merge_rooms(target, source)
            self.keyframe_rooms = [target if old == source else old for old in self.keyframe_rooms]
        detections = self.objects.detect_objects(pose, measurement)
        self.remove_objects(find_changed_objects(self.objects, detections, self.poses))
        self.objects.integrate_detections(detections, len(self.poses), room)
        self.keyframe_times.append(self.time)
        self.poses.append(pose)
        self.keyframe_rooms.append(room)

    def compute_object_ages(self) -> np.ndarray:
        """Return the seconds since each object was last detected."""
        keyframes = self.objects.history[:, LAST_KEYFRAME].astype(int)
        return self.time - np.array(self.keyframe_times)[keyframes]

    def begin_question(self, max_age: float) -> None:
        """Mark every object as remembered. Observations older than `max_age` seconds expire."""
        history = self.objects.history
        history[:, IS_REMEMBERED] = 1
        history[self.compute_object_ages() > max_age, IS_DOUBTED] = 1
        self.rooms.expire_coverage(self.time - max_age)
        self.grid["visibility"][self.grid["search_time"] < self.time - max_age] = 1
        self.removed_rows = self.removed_rows[:0]

    def remove_objects(self, indices: np.ndarray) -> None:
        """Remove the objects at `indices` with their fragments. Other objects' indices change."""
        if not len(indices):
            return
        self.removed_rows = np.concatenate([self.removed_rows, self.objects.rows[indices]])
        self.retain_objects(
            np.delete(np.arange(self.objects.count), find_fragments(self.objects, indices))
        )

    def retain_objects(self, retained: np.ndarray) -> None:
        """Keep only the objects at the indices `retained`, with their crops."""
        self.objects.retain_objects(retained)
        self.crops.crops_by_object = {
            new: crops
            for new, old in enumerate(retained.tolist())
            if (crops := self.crops.get_crops(old))
        }

    def assign_object_rooms(self) -> np.ndarray:
        """Return each object's room index or NO_ROOM, by the votes of its frames and position."""
        rows, cell_rooms = self.objects.rows, self.rooms.get_cell_rooms()
        means = rows / rows[:, WEIGHT, None]
        frame_votes = FRAME_VOTE_WEIGHT * means[:, ROOM_VOTES : ROOM_VOTES + MAX_ROOMS]
        votes = np.append(frame_votes, np.zeros((len(rows), 1)), 1)
        directions = means[:, VIEW_DIRECTION : VIEW_DIRECTION + 2]
        for distance in (0, ROOM_LOOKUP_OFFSET_METRES):
            cells = self.grid.to_cell_indices(self.objects.centres[:, :2] + distance * directions)
            votes[np.arange(len(rows)), cell_rooms[cells]] += POSITION_VOTE_WEIGHT
        votes[:, NO_ROOM] = MIN_ROOM_VOTE
        return np.where(votes.max(axis=1) > MIN_ROOM_VOTE, votes.argmax(axis=1), NO_ROOM)
