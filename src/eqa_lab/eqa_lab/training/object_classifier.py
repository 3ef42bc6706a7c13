"""Training of the map's object classifier, on maps built online in training houses."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from eqa_core.camera import Camera
from eqa_core.labels import COLOR_NAMES, OBJECTS, ROOMS
from eqa_core.motion import Pose
from eqa_core.profile import Profile
from eqa_core.question import PREPOSITIONS
from eqa_lab import distributed
from eqa_lab.training.loop import TrainingConfig, TrainingTask
from eqa_lab.training.map_trajectories import Trajectory, sample_trajectory
from eqa_lab.training.object_encoder import NO_COLOR
from eqa_lab.training.render_workers import MAX_WORKERS, generate_in_workers
from eqa_lab.training.replay import CPU, Batch, ReplayBuffer, concatenate_batches
from eqa_lab.training.worlds import generate_training_worlds
from eqa_perception.backends import load_map_perception
from eqa_perception.mapping import features, object_map
from eqa_perception.mapping.map_builder import MapBuilder
from eqa_perception.mapping.measurement import CELL_SIZE_PIXELS, COLUMNS
from eqa_perception.mapping.object_classifier_network import (
    ObjectClassifierConfig,
    ObjectClassifierNetwork,
)
from eqa_perception.mapping.semantic_map import SemanticMap
from eqa_sim_bridge.houses.model import House
from eqa_sim_bridge.houses.sources import generate_house
from eqa_sim_bridge.question_generation import list_relations
from eqa_sim_bridge.rendering.renderer import Frames
from eqa_sim_bridge.tours import compute_in_room_visibility
from eqa_sim_bridge.world import make_camera

# The profile on whose perception errors each classifier is trained.
CLASSIFIER_PROFILES = {"map_reader": "sim", "pretrained_map_reader": "pretrained"}
BATCH_SIZE = 256
REPLAY_RATIO = 7
REPLAY_CAPACITY = 160_000
STEPS_PER_COLLECTION = 100  # so that distributed processes collect at the same step
PRIOR_HOUSE_COUNT = 200
PAIRS_PER_MAP = 250
NO_INSTANCE = -1
NO_ROOM_TYPE = -1
LEARNING_RATE = 3e-3
SPARSE_MAP_FRAME_COUNT = 20
# The pretrained model supports any camera height; the scene encoder, only the default.
RANDOM_HEIGHT_FRACTION = 0.6
CAMERA_HEIGHT_RANGE_METRES = (0.2, 1.5)
# Of each batch gets other objects' room features, since other homes are furnished differently.
SWAPPED_CONTEXT_FRACTION = 0.3
# Smoothing of the room prior: other houses have objects in rooms where generated ones do not.
UNIFORM_PRIOR_WEIGHT = 0.08
EMPIRICAL_PRIOR_WEIGHT = 0.92
MIN_OBJECT_HEIGHT_METRES = 0.1
DEFAULT_SIZE_AND_HEIGHT_METRES = (0.5, 0.8)  # for a class that occurs in no house
VOLUME_LOSS_WEIGHT = 0.25
RELATION_LOSS_WEIGHT = 4


def create_object_classifier_task(name: str, config: TrainingConfig) -> TrainingTask:
    """Return the task `name` of CLASSIFIER_PROFILES. The output directory must hold its encoder."""
    network = ObjectClassifierNetwork(ObjectClassifierConfig())
    profile = Profile(CLASSIFIER_PROFILES[name], config.backbone)
    houses = map(generate_house, range(min(PRIOR_HOUSE_COUNT, config.steps)))
    fit_priors(network, list(houses))

    def generate_batches(rng: np.random.Generator, start_step: int) -> Iterator[Batch]:
        spare_cores = distributed.get_core_count() // distributed.get_world_size() - 1
        worker_count = 0 if config.device.type == "cpu" else min(spare_cores, MAX_WORKERS)
        samples = generate_in_workers(partial(generate_samples, profile, config), rng, worker_count)
        object_buffer = ReplayBuffer(REPLAY_CAPACITY, start_step > 0)
        pair_buffer = ReplayBuffer(REPLAY_CAPACITY, start_step > 0)
        while True:
            while object_buffer.needs_samples(REPLAY_RATIO) or not pair_buffer.added_count:
                house_samples = next(samples)
                pair_buffer.add({key: house_samples.pop(key) for key in ("pairs", "relations")})
                object_buffer.add(house_samples)
            for _ in range(STEPS_PER_COLLECTION):
                objects = swap_room_context(object_buffer.sample(BATCH_SIZE, config.device))
                yield objects | pair_buffer.sample(BATCH_SIZE, config.device)

    return TrainingTask(
        name,
        network,
        LEARNING_RATE,
        generate_batches,
        lambda batch: compute_losses(network, batch),
    )


def swap_room_context(batch: Batch) -> Batch:
    """Return `batch` with the last rows' room features in its first rows, which lose that label."""
    objects, room_types = batch["objects"].clone(), batch["kinds"].clone()
    count = int(len(objects) * SWAPPED_CONTEXT_FRACTION)
    columns = features.ROOM_CONTEXT_FEATURES
    objects[:count, columns] = batch["objects"][len(objects) - count :, columns]
    room_types[:count] = NO_ROOM_TYPE
    return batch | {"objects": objects, "kinds": room_types}


def fit_priors(network: ObjectClassifierNetwork, houses: Sequence[House]) -> None:
    """Set the network's per-class room densities, sizes and heights from `houses`.

    Questions refer to objects that are unique in their class, so an instance is weighted by the
    inverse square of its class's instance count.
    """
    counts, areas = np.zeros((len(OBJECTS), len(ROOMS))), np.full(len(ROOMS), 1.0)
    shapes: list[list[tuple[float, float]]] = [[] for _ in OBJECTS]
    for house in houses:
        for room in house.rooms:
            areas[ROOMS.index(room.kind)] += room.area
        labels = [instance.label for instance in house.instances]
        for instance in (instance for instance in house.instances if instance.label in OBJECTS):
            label, (low, high) = OBJECTS.index(instance.label), instance.box
            room_index = ROOMS.index(house.rooms[instance.room].kind)
            counts[label, room_index] += labels.count(instance.label) ** -2
            apparent_size = np.sqrt(
                (high - low)[:2].mean() * max((high - low)[2], MIN_OBJECT_HEIGHT_METRES)
            )
            shapes[label].append((apparent_size, (low[2] + high[2]) / 2))
    mean_density = (counts.sum(axis=1, keepdims=True) + 1e-3) / areas.sum()

    network.density[:] = torch.from_numpy(
        UNIFORM_PRIOR_WEIGHT + EMPIRICAL_PRIOR_WEIGHT * counts / areas / mean_density
    )
    means = np.array(
        [np.mean(shape or [DEFAULT_SIZE_AND_HEIGHT_METRES], axis=0) for shape in shapes]
    )
    network.size[:], network.height[:] = torch.from_numpy(means).T


def generate_samples(
    profile: Profile, config: TrainingConfig, rng: np.random.Generator
) -> Iterator[Batch]:
    """Yield the object and pair samples of one randomised house at a time."""
    device = config.device if profile.pretrained else CPU  # one small frame gains nothing on a GPU
    perception_model = load_map_perception(profile, config.output_directory, device)
    builder = MapBuilder(perception_model, with_occupancy=False, correct_odometry=False)
    for world in generate_training_worlds(config.world_options, rng, randomize=True):
        height = Camera.mount_height
        if profile.pretrained and rng.random() < RANDOM_HEIGHT_FRACTION:
            height = rng.uniform(*CAMERA_HEIGHT_RANGE_METRES)
        trajectory = sample_trajectory(world, make_camera(profile, height), rng)
        if maps := list(generate_map_samples(trajectory, builder, rng)):
            yield concatenate_batches(maps)


def generate_map_samples(
    trajectory: Trajectory, builder: MapBuilder, rng: np.random.Generator
) -> Iterator[Batch]:
    """Yield the samples of three snapshots of the full map, and then of a sparse map."""
    frame_count, measurements = len(trajectory.views), []
    snapshot_counts = {rng.integers(frame_count) + 1, trajectory.tour_frame_count, frame_count}
    builder.clear_map()
    for count, view in enumerate(trajectory.views, 1):
        builder.add_keyframe(view)
        latest = builder.get_latest_prediction()
        assert latest is not None
        measurements.append(latest[1])
        if count in snapshot_counts and builder.semantic_map.objects.count:
            yield label_map(builder.semantic_map, trajectory, list(range(count)), rng)
    sparse_indices = sorted(rng.permutation(frame_count)[:SPARSE_MAP_FRAME_COUNT].tolist())
    sparse_map = SemanticMap(with_occupancy=False)
    for index in sparse_indices:
        sparse_map.integrate_frame(builder.semantic_map.poses[index], measurements[index])
    if sparse_map.objects.count:
        yield label_map(sparse_map, trajectory, sparse_indices, rng)


def match_instances(
    semantic_map: SemanticMap, trajectory: Trajectory, frame_indices: Sequence[int]
) -> np.ndarray:
    """Return, per map object, the house instance at its best view's seed cell, or NO_INSTANCE."""
    instances = trajectory.world.house.instances
    is_object = np.array([instance.label in OBJECTS for instance in instances] + [False])
    centres = np.array([instance.box.mean(axis=0) for instance in instances])
    instance_indices = np.full(semantic_map.objects.count, NO_INSTANCE)
    for object_index, (views, centre) in enumerate(
        zip(semantic_map.objects.best_views, semantic_map.objects.centres, strict=True)
    ):
        keyframe_index, (row, column) = (
            int(views[0, object_map.VIEW_KEYFRAME]),
            divmod(int(views[0, object_map.VIEW_SEED_CELL]), COLUMNS),
        )
        block = trajectory.frames.instances[
            frame_indices[keyframe_index], row * CELL_SIZE_PIXELS :, column * CELL_SIZE_PIXELS :
        ][:CELL_SIZE_PIXELS, :CELL_SIZE_PIXELS]
        if len(visible_instances := np.unique(block[is_object[block]])):
            offset = semantic_map.poses[keyframe_index].relative_pose_to(
                Pose(centre[0], centre[1], 0)
            )
            true_position = (
                *Pose(*trajectory.true_poses[frame_indices[keyframe_index]]).compose(offset)[:2],
                centre[2],
            )
            instance_indices[object_index] = visible_instances[
                np.linalg.norm(centres[visible_instances] - true_position, axis=1).argmin()
            ]
    return instance_indices


def label_map(
    semantic_map: SemanticMap,
    trajectory: Trajectory,
    frame_indices: list[int],
    rng: np.random.Generator,
) -> Batch:
    """Return features and labels for the map's objects, and for up to PAIRS_PER_MAP pairs."""
    true_house = trajectory.world.house
    instance_indices = match_instances(semantic_map, trajectory, frame_indices)
    rooms = semantic_map.assign_object_rooms()
    is_matched, weights = (
        instance_indices != NO_INSTANCE,
        semantic_map.objects.rows[:, object_map.WEIGHT],
    )
    is_duplicate = (
        (instance_indices[:, None] == instance_indices) & (weights[:, None] < weights)
    ).any(axis=1)
    frames = Frames(*(channel[frame_indices] for channel in trajectory.frames))
    is_visible = compute_in_room_visibility(
        trajectory.world, trajectory.true_poses[frame_indices], frames
    )
    instances = [true_house.instances[owner] for owner in instance_indices]
    labels = [OBJECTS.index(i.label) if i.label in OBJECTS else 0 for i in instances]
    colors = [COLOR_NAMES.index(i.color) if i.color else NO_COLOR for i in instances]
    room_types = [ROOMS.index(true_house.rooms[i.room].kind) for i in instances]
    object_samples = {
        "objects": features.compute_object_features(
            semantic_map, np.arange(len(instance_indices)), rooms
        ),
        "classes": np.where(is_matched, labels, len(OBJECTS)),
        "colors": np.where(is_matched, colors, NO_COLOR),
        "kinds": np.where(is_matched, room_types, NO_ROOM_TYPE),
        "distinct": np.asarray(~is_duplicate & is_visible[instance_indices], np.float32),
        "log_volume": np.asarray([np.log(i.volume + 1e-4) for i in instances], np.float32),
    }
    candidates = np.flatnonzero(
        is_matched & (~is_duplicate | (weights > features.HALF_EXISTENCE_WEIGHT))
    )
    pairs = rng.permutation(features.find_nearby_pairs(semantic_map, candidates, candidates))[
        :PAIRS_PER_MAP
    ]
    relations = list_relations(true_house)
    relation_labels = [
        [b in relations.get((word, a), ()) for word in PREPOSITIONS]
        for a, b in instance_indices[pairs]
    ]
    pair_samples = {
        "pairs": features.compute_pair_features(semantic_map, pairs, rooms),
        "relations": np.asarray(relation_labels, np.float32).reshape(-1, len(PREPOSITIONS)),
    }
    return {key: torch.from_numpy(array) for key, array in (object_samples | pair_samples).items()}


def compute_losses(network: ObjectClassifierNetwork, batch: Batch) -> dict[str, Tensor]:
    """Return the scalar losses by name, and their sum as `loss`."""
    logits, is_matched = network(batch["objects"]), batch["classes"] < len(OBJECTS)
    binary_cross_entropy = functional.binary_cross_entropy_with_logits
    predictions = {"classes": logits.classes, "colors": logits.colors, "kinds": logits.room_types}
    losses = {
        key: functional.cross_entropy(values, batch[key], ignore_index=-1)
        for key, values in predictions.items()
    }
    losses["distinct"] = binary_cross_entropy(
        logits.distinct[is_matched], batch["distinct"][is_matched]
    )
    losses["volume"] = (
        functional.l1_loss(logits.log_volume[is_matched], batch["log_volume"][is_matched])
        * VOLUME_LOSS_WEIGHT
    )
    losses["relations"] = (
        binary_cross_entropy(network.relation_mlp(batch["pairs"]).float(), batch["relations"])
        * RELATION_LOSS_WEIGHT
    )
    return {"loss": torch.stack(list(losses.values())).sum(), **losses}
