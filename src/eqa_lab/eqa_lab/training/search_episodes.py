"""Episodes of pemr-map's search in the floor simulator, for training its networks."""

from collections.abc import Iterator

import numpy as np

from eqa_core.camera import Camera
from eqa_core.episode import TRAINING_SEEDS
from eqa_core.labels import OBJECTS, ROOMS
from eqa_core.motion import Action, Pose
from eqa_core.question import Question
from eqa_lab.training.floor_simulator import HALF_FOV_SLOPE, FloorSimulator
from eqa_perception.frame_prediction import PerceptionModel
from eqa_perception.mapping.map_builder import MapBuilder, exceeds_keyframe_spacing
from eqa_perception.mapping.object_classifier import ClassPriors
from eqa_sim_bridge.houses.randomization import generate_randomized_house
from eqa_sim_bridge.houses.sources import generate_house
from eqa_sim_bridge.world import START_CLEARANCE_METRES, World
from pemr_nav.search.belief import TargetModel
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.explorer import Explorer
from pemr_nav.search.lattice_planner import Costmap

RANDOMIZED_PLAN_PROBABILITY = 0.5
NAMED_ROOM_PROBABILITY = 0.4
ABSENT_TARGET_PROBABILITY = 0.1
MAX_ACTIONS = 500
MIN_UNDETECTED_PROBABILITY = 0.2  # at which an episode ends


class SimulatedSearch(Explorer):
    """A search from a random pose, in any room, for a random question.

    Until it detects the target, a search does not depend on where that is. So one episode is scored
    on every object of the house, weighted by its probability of being the target.
    """

    def __init__(self, world: World, priors: ClassPriors, rng: np.random.Generator) -> None:
        builder = MapBuilder(PerceptionModel())
        self.simulator = FloorSimulator(world, builder.semantic_map.grid, rng)
        raster = self.simulator.raster
        # As in a question's uniqueness rule, a class with many instances is not more probable.
        counts = np.bincount(raster.object_labels)[raster.object_labels]
        index = rng.choice(len(counts), p=counts**-2.0 / (counts**-2.0).sum())
        object_types = raster.room_types[raster.object_rooms]
        room = ROOMS[object_types[index]] if rng.random() < NAMED_ROOM_PROBABILITY else None
        label = OBJECTS[raster.object_labels[index]]
        absent_labels = np.delete(OBJECTS, raster.object_labels)
        if is_absent := rng.random() < ABSENT_TARGET_PROBABILITY and len(absent_labels) > 0:
            label, room = str(rng.choice(absent_labels)), None
        question = Question("color_room" if room else "color", label, room)
        target = TargetModel.from_question(question, priors, Camera.mount_height)
        weights = target.density[object_types] * raster.object_masses
        weights *= (object_types == object_types[index]) | (room is None)
        self._target_probabilities = weights / weights.sum() * (not is_absent)
        self._true_target, self.start = target, self.simulator.sample_start(START_CLEARANCE_METRES)
        self.actions: list[Action] = []
        self.undetected_probabilities: list[float] = []  # before each action; 0 if it is absent
        super().__init__(builder, target, SearchConfig())

    def compute_undetected_probabilities(self) -> np.ndarray:
        """Return the probability that each object is the target and has not been detected."""
        detected = self._true_target.compute_detection_probability(self.simulator.object_ranges)
        return (1 - detected) * self._target_probabilities

    def check_answer(self, elapsed_actions: int) -> bool:
        return False

    def run_episode(self, config: SearchConfig) -> Iterator[Pose]:
        """Search with `config` until the target has probably been detected; yield each keyframe."""
        super().__init__(self.map_builder, self._true_target, config)
        (left, bottom), poses = self.semantic_map.grid.origin, self.semantic_map.poses
        pose = Pose(self.start.x + left, self.start.y + bottom, self.start.yaw)
        plan: list[Action] = []
        probability = 0.0
        while len(self.actions) < MAX_ACTIONS:
            if not plan or exceeds_keyframe_spacing(poses[-1].relative_pose_to(pose)):
                poses.append(pose)
                self.simulator.integrate_view(self.to_grid_frame(pose))
                yield pose
                probability = float(self.compute_undetected_probabilities().sum())
                if 0 < probability < MIN_UNDETECTED_PROBABILITY:
                    return
                plan = self.plan_actions(pose, plan, len(self.actions) - self._action_count)
                if not plan:
                    return
            self.actions.append(plan[0])
            self.undetected_probabilities.append(probability)
            pose, plan = pose.apply_action(plan[0]), plan[1:]

    def is_plan_clear(self, pose: Pose, plan: list[Action]) -> bool:
        return True

    def _measure_horizontal_fov(self) -> float:
        return float(2 * np.arctan(HALF_FOV_SLOPE))

    def _build_occupancy_costmap(self) -> Costmap:
        """The clearance is the true one, so nothing collides. Paths still stay on mapped floor."""
        grid = self.semantic_map.grid
        return Costmap(
            self.simulator.raster.clearance, grid["observation_state"], grid["collision_mask"]
        )


def generate_searches(
    priors: ClassPriors, rng: np.random.Generator, searches_per_house: int
) -> Iterator[SimulatedSearch]:
    """Yield searches in training houses, half of them with randomised plans."""
    while True:
        seed = int(rng.integers(TRAINING_SEEDS.start, TRAINING_SEEDS.stop))
        is_randomized = rng.random() < RANDOMIZED_PLAN_PROBABILITY
        world = World((generate_randomized_house if is_randomized else generate_house)(seed))
        for _ in range(searches_per_house):
            yield SimulatedSearch(world, priors, rng)
