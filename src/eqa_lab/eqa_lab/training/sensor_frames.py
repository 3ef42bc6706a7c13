"""Training frames as perception receives them: through a robot's sensors and the map's filters."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch

from eqa_core.camera import Camera
from eqa_core.labels import OBJECTS, UNKNOWN_OBJECT
from eqa_core.motion import Pose
from eqa_core.observation import Observation
from eqa_core.robot import DEFAULT_ROBOT
from eqa_lab.training.object_encoder import (
    MAX_DEPTH_METRES,
    MIN_DEPTH_METRES,
    label_cells,
    sample_cells,
)
from eqa_lab.training.replay import Batch
from eqa_perception.frame_prediction import sanitize_depth
from eqa_perception.mapping.rectification import ViewRectifier, fill_depth_holes
from eqa_perception.unet import COLUMNS, ROWS
from eqa_sim_bridge.rendering.renderer import Frames
from eqa_sim_bridge.scenarios.environment import Environment
from eqa_sim_bridge.sensors.errors import sample_realistic_errors
from eqa_sim_bridge.sensors.rigs import SensorRig
from eqa_sim_bridge.sensors.suite import BodyState, SensorSuite
from eqa_sim_bridge.world import World

MIN_SIZE_METRES = 0.02
TURNING_FRACTION = 0.4  # of frames, which have motion blur
MAX_TURN_SPEED = 1.5  # rad/s
CALIBRATION_FRAME_COUNT = 6  # discarded, while the floor estimate converges


class SensorFrames(NamedTuple):
    rgb: np.ndarray  # (N, height, width, 3) uint8
    depth: np.ndarray  # (N, HEIGHT, WIDTH) metres; 0 where invalid
    camera_height: float  # the true height in metres
    is_valid: np.ndarray  # (N, HEIGHT, WIDTH): false where colour is invented


def capture_realistic_frames(
    world: World, poses: np.ndarray, rig: SensorRig, size: tuple[int, int], rng: np.random.Generator
) -> SensorFrames:
    """Return the rectified frames of `rig` at (N, 3) `poses`, with colour at `size` pixels.

    Latency is omitted, since it moves the whole frame away from its labels.
    """
    errors = replace(sample_realistic_errors(rng), color_latency_seconds=0, depth_latency_seconds=0)
    rig = replace(rig, camera_forward=0.0)
    sensors = SensorSuite(Environment(world), rig, errors, rng)
    rectifier, views = ViewRectifier(DEFAULT_ROBOT, rig.color.width), []
    for pose in (*world.sample_poses(rng, CALIBRATION_FRAME_COUNT), *poses):
        turn_speed = rng.uniform(0, MAX_TURN_SPEED) * (rng.random() < TURNING_FRACTION)
        color, depth, _ = sensors.capture_images(BodyState(Pose(*pose.tolist()), 0.0, turn_speed))
        views.append(fill_depth_holes(rectifier.rectify_view(Observation(color, depth).view)))
    views = views[CALIBRATION_FRAME_COUNT:]
    return SensorFrames(
        np.stack([cv2.resize(view.rgb, size, interpolation=cv2.INTER_AREA) for view in views]),
        np.array([sanitize_depth(view.depth) for view in views]),
        rig.color.mount_height + errors.height_metres,
        np.stack([view.get_validity_mask(Camera.width, Camera.height) for view in views]),
    )


def label_frames(
    world: World,
    poses: np.ndarray,
    camera: Camera,
    rng: np.random.Generator,
    captured: SensorFrames | None = None,
) -> Batch:
    """Return frames with their cells' labels, object centre offsets and log sizes.

    `camera` has the default size. The frames are `captured`, or else its ideal ones.
    """
    if captured:
        camera = replace(camera, mount_height=captured.camera_height)
    frames, instances = world.viewer.render(poses, camera), world.house.instances
    cells, pixels, _ = sample_cells(frames.classes, rng)
    instance_indices = frames.instances.ravel()[pixels]
    boxes = np.array([instance.box for instance in instances])
    sizes = (boxes[:, 1] - boxes[:, 0]).clip(min=MIN_SIZE_METRES)
    sizes[:, :2] = -np.sort(-sizes[:, :2])
    rooms = np.array([instance.room for instance in instances])[instance_indices]
    # The last entry is for instance index -1, where nothing is hit.
    is_object = np.array([i.label in (*OBJECTS, UNKNOWN_OBJECT) for i in instances] + [False])
    depth = captured.depth if captured else np.nan_to_num(frames.depth, posinf=0)
    arrays = {
        "depth": depth.astype(np.float16),
        "camera_height": np.full(len(poses), camera.mount_height, np.float32),
        "is_valid": captured.is_valid.ravel()[pixels] if captured else np.ones(cells.shape, bool),
        "same_room": rooms == world.get_room_indices(poses)[:, None],
        "is_object": is_object[instance_indices],
        "offsets": _compute_offsets(
            boxes.mean(axis=1)[instance_indices], poses, camera, frames, cells, pixels
        ),
        "log_sizes": np.log(sizes, dtype=np.float32)[instance_indices],
    }
    frames = frames._replace(rgb=captured.rgb) if captured else frames
    return label_cells(world.house, frames, cells, pixels) | {
        key: torch.from_numpy(array) for key, array in arrays.items()
    }


def _compute_offsets(
    centres: np.ndarray,
    poses: np.ndarray,
    camera: Camera,
    frames: Frames,
    cells: np.ndarray,
    pixels: np.ndarray,
) -> np.ndarray:
    """Return the body-frame offsets from each cell's point to (N, cells, 3) world `centres`."""
    # A cell's point lies on the ray through its centre, at the depth of its label pixel.
    rays = replace(camera, width=COLUMNS, height=ROWS).compute_rays().reshape(-1, 3)[cells]
    points = rays * frames.depth.ravel()[pixels].clip(MIN_DEPTH_METRES, MAX_DEPTH_METRES)[..., None]
    relative = [
        Pose(*pose).inverse_transform_points(xyz - (0, 0, camera.mount_height))
        for pose, xyz in zip(poses, centres, strict=True)
    ]
    return (np.stack(relative) - points).astype(np.float32)
