"""Trajectories through training houses, with the sensor data and ground truth of each frame."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqa_core.camera import Camera
from eqa_core.motion import Pose
from eqa_core.observation import Observation
from eqa_core.results import View
from eqa_lab.training.object_encoder import sample_training_poses
from eqa_perception.mapping.map_builder import exceeds_keyframe_spacing
from eqa_sim_bridge.rendering.renderer import Frames
from eqa_sim_bridge.scenarios.environment import Environment
from eqa_sim_bridge.sensors.errors import IDEAL_ERRORS, sample_realistic_errors
from eqa_sim_bridge.sensors.rigs import SensorRig
from eqa_sim_bridge.sensors.suite import BodyState, SensorSuite
from eqa_sim_bridge.tours import TourGenerator
from eqa_sim_bridge.world import World

CLOSE_UP_VIEW_COUNT = 24  # imitates a navigator's views while verifying a candidate
MAX_TOUR_ATTEMPTS = 100
# Fractions of the trajectories.
ODOMETRY_FRACTION = 0.88
DEPTH_FRACTION = 0.75  # a subset of those that have odometry
REALISTIC_SENSOR_FRACTION = 0.65
KEYFRAME_ONLY_FRACTION = 0.75  # of those that have odometry; a recording maps every frame
# Standard deviations of the pose error that remains after tracking: metres, metres and radians.
POSE_DRIFT_PER_FRAME = (0.008, 0.008, 0.002)


class Trajectory(NamedTuple):
    world: World
    true_poses: np.ndarray  # (frames, 3)
    frames: Frames  # ground truth, in the level default camera at the true height
    views: list[View]  # with no pose where the map must use visual odometry
    tour_frame_count: int  # close-up views follow the tour's frames


def sample_trajectory(world: World, camera: Camera, rng: np.random.Generator) -> Trajectory:
    """Return a tour that `camera` records, followed by close-up views if odometry is drawn."""
    tour_generator, sensor_draw = TourGenerator(world), rng.random()
    tour = next(
        filter(None, (tour_generator.sample_tour(rng) for _ in range(MAX_TOUR_ATTEMPTS))), None
    )
    poses = tour.compute_poses() if tour else world.sample_poses(rng, 1)
    has_odometry = sensor_draw < ODOMETRY_FRACTION
    if has_odometry and rng.random() < KEYFRAME_ONLY_FRACTION:
        poses = select_keyframe_poses(poses)
    tour_frame_count = len(poses)
    if has_odometry:
        poses = np.vstack([poses, sample_training_poses(world, rng)[:CLOSE_UP_VIEW_COUNT]])
    is_realistic = rng.random() < REALISTIC_SENSOR_FRACTION
    frames, views = capture_views(
        world, camera, poses, rng, is_realistic, with_depth=sensor_draw < DEPTH_FRACTION
    )
    if not has_odometry:
        views = [replace(view, pose=None) for view in views]
    return Trajectory(world, poses, frames, views, tour_frame_count)


def select_keyframe_poses(poses: np.ndarray) -> np.ndarray:
    """Return the rows of (N, 3) `poses` that a robot would map, without repeats."""
    selected: list[Pose] = []
    for pose in (Pose(*row) for row in poses.round(6).tolist()):
        if not selected or (
            pose not in selected and exceeds_keyframe_spacing(selected[-1].relative_pose_to(pose))
        ):
            selected.append(pose)
    return np.array(selected)


def capture_views(
    world: World,
    camera: Camera,
    poses: np.ndarray,
    rng: np.random.Generator,
    is_realistic: bool,
    with_depth: bool = True,
) -> tuple[Frames, list[View]]:
    """Return the ground truth at (N, 3) `poses`, and the views, with one draw of sensor errors."""
    errors = sample_realistic_errors(rng) if is_realistic else IDEAL_ERRORS
    sensors = SensorSuite(Environment(world), SensorRig(camera, camera), errors, rng)
    drift = rng.normal(0, POSE_DRIFT_PER_FRAME, poses.shape).cumsum(axis=0) * is_realistic
    views = []
    for pose, estimate in zip(poses.tolist(), (poses + drift).tolist(), strict=True):
        color, depth, _ = sensors.capture_images(BodyState(Pose(*pose)), with_depth)
        views.append(Observation(color, depth, Pose(*estimate)).view)
    level_camera = Camera(mount_height=camera.mount_height + errors.height_metres)
    return world.viewer.render(poses, level_camera), views
