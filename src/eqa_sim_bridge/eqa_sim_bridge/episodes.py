"""Episodes: a question, a start pose and an expert route that ends with the target in view."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from pathlib import Path

import numpy as np

from eqa_core import EqaError
from eqa_core.answer_prior import AnswerPrior, load_answer_prior
from eqa_core.episode import TEST_SEEDS, get_action_limit, validate_start
from eqa_core.motion import Action, Pose
from eqa_core.question import FreeQuestion, Question, parse_fixed
from eqa_sim_bridge.houses.model import House
from eqa_sim_bridge.navigation.goal import Goal
from eqa_sim_bridge.navigation.goal_region import MIN_TARGET_PIXELS, find_goal_region
from eqa_sim_bridge.question_generation import QaPair, find_qa_pairs, list_qa_pairs
from eqa_sim_bridge.world import DEFAULT_WORLD_OPTIONS, World, WorldOptions

# EQA v1 has 33, 33, 31 and 3%. Prepositions are oversampled to give their metric enough episodes.
QUESTION_KIND_PROBABILITIES = {"location": 0.3, "color": 0.3, "color_room": 0.3, "preposition": 0.1}
OBSERVED_PIXEL_FRACTION = 0.25  # of the target's pixels in the expert's last frame
START_CANDIDATE_COUNT = 200
MAX_ROUTE_ATTEMPTS = 5
MAX_QUESTION_ATTEMPTS = 30
MAX_HOUSE_ATTEMPTS = 200


@dataclass(frozen=True, eq=False)
class Episode:
    world: World
    question: Question
    truth: str
    target: int  # index into House.instances
    goal: Goal
    expert_actions: tuple[Action, ...]  # ends in STOP
    trail: tuple[Pose, ...]  # the pose before each of the expert's actions
    final_pixel_count: int  # of the target, in the expert's last frame
    # If set, `question` is its navigation goal and `truth` may be empty.
    free_question: FreeQuestion | None = None
    related_instance: int | None = None  # see QaPair
    route_prefix: tuple[tuple[Pose, Action], ...] = ()  # the expert's route before the start

    @property
    def user_question(self) -> Question | FreeQuestion:
        """The question as the user asked it."""
        return self.free_question or self.question

    @property
    def qa_pair(self) -> QaPair:
        return QaPair(self.question, self.truth, self.target, self.related_instance)

    @property
    def start(self) -> Pose:
        return self.trail[0]

    def get_action_limit(self, start: str) -> int:
        """Return the maximum number of actions for the start setting `start`."""
        return get_action_limit(start)

    def is_target_observed(self, target_pixels: Sequence[int]) -> np.ndarray:
        """Return an (N,) bool array: whether each of N pixel counts meets the threshold."""
        reference_count = max(self.final_pixel_count, MIN_TARGET_PIXELS)
        return np.array(target_pixels) >= OBSERVED_PIXEL_FRACTION * reference_count


GoalFactory = Callable[[World, QaPair], Goal | None]


def make_goal(world: World, qa_pair: QaPair) -> Goal | None:
    """Return the goal for `qa_pair`, or None if the target is not visible from any pose."""
    region = find_goal_region(world, qa_pair.target, qa_pair.related_instance)
    return None if region is None else Goal(world.floor_grid, region)


def make_episode(
    world: World, qa_pair: QaPair, goal: Goal, start: str, rng: np.random.Generator
) -> Episode | None:
    """Return an episode with a random origin, or None if no sampled route is long enough.

    `start` is "anywhere", or the number of actions before the end of the expert's route.
    """
    poses = world.sample_poses(rng, START_CANDIDATE_COUNT)
    starts_anywhere = start == "anywhere"
    if starts_anywhere and len(world.house.rooms) > 1:
        poses = poses[world.get_room_indices(poses) != world.house.instances[qa_pair.target].room]
    min_route_length = 1 if starts_anywhere else int(start)
    origins = (Pose(*pose) for pose in poses.tolist())
    distant_origins = (
        pose for pose in origins if (goal.estimate_action_count(pose) or 0) >= min_route_length
    )
    for origin in islice(distant_origins, MAX_ROUTE_ATTEMPTS):
        route = goal.plan_route(origin)
        if len(route) < min_route_length:
            continue
        episode = make_episode_from_route(
            world,
            qa_pair,
            goal,
            origin,
            route,
            0 if starts_anywhere else len(route) - min_route_length,
        )
        # The region is sampled on a grid, so the exact final pose can have fewer target pixels.
        if episode.final_pixel_count >= MIN_TARGET_PIXELS or not goal.region.requires_facing:
            return episode
    return None


def make_episode_from_route(
    world: World,
    qa_pair: QaPair,
    goal: Goal,
    origin: Pose,
    route: Sequence[Action],
    start_index: int = 0,
) -> Episode:
    """Return the episode that starts at action `start_index` of `route` from `origin`."""
    trail = world.trace_route(origin, route)
    pixel_count = int(
        world.renderer.count_pixels(trail[-1:], world.evaluation_camera, qa_pair.target)[0]
    )
    route_prefix = tuple(zip(trail[:start_index], route[:start_index], strict=True))
    return Episode(
        world,
        qa_pair.question,
        qa_pair.answer,
        qa_pair.target,
        goal,
        tuple(route[start_index:]),
        trail[start_index:],
        pixel_count,
        route_prefix=route_prefix,
        related_instance=qa_pair.related_instance,
    )


def sample_qa_pairs(qa_pairs: Sequence[QaPair], rng: np.random.Generator) -> Iterator[QaPair]:
    """Yield pairs indefinitely: the kind by QUESTION_KIND_PROBABILITIES, then uniformly."""
    kinds = [qa_pair.question.kind for qa_pair in qa_pairs]
    kind_counts = {kind: kinds.count(kind) for kind in QUESTION_KIND_PROBABILITIES}
    weights = np.array([QUESTION_KIND_PROBABILITIES[kind] / kind_counts[kind] for kind in kinds])
    while qa_pairs:
        yield qa_pairs[rng.choice(len(qa_pairs), p=weights / weights.sum())]


def list_balanced_qa_pairs(house: House, answer_prior: AnswerPrior) -> list[QaPair]:
    """Return the pairs that pass the entropy filter and involve no fallback furniture model."""
    fallback_instances = {
        index for index, instance in enumerate(house.instances) if instance.is_fallback
    }
    return [
        qa_pair
        for qa_pair in list_qa_pairs(house)
        if answer_prior.passes_entropy_filter(qa_pair.question)
        and not fallback_instances & {qa_pair.target, qa_pair.related_instance}
    ]


def sample_episodes(
    world: World,
    answer_prior: AnswerPrior,
    start: str,
    rng: np.random.Generator,
    goal_factory: GoalFactory = make_goal,
) -> Iterator[Episode]:
    """Yield episodes on balanced questions until MAX_QUESTION_ATTEMPTS consecutive failures."""
    failure_count = 0
    for qa_pair in sample_qa_pairs(list_balanced_qa_pairs(world.house, answer_prior), rng):
        if episode := make_first_feasible_episode(world, [qa_pair], start, rng, goal_factory):
            failure_count = 0
            yield episode
        elif (failure_count := failure_count + 1) == MAX_QUESTION_ATTEMPTS:
            return


def prepare_episode(
    house: str | None,
    question: str | Question | FreeQuestion | None,
    start: str = "30",
    seed: int = 0,
    weights: Path | None = None,
    options: WorldOptions = DEFAULT_WORLD_OPTIONS,
) -> Episode:
    """Return the requested episode. If `house` or `question` is None, `seed` selects it.

    Raises:
        EqaError: If the house cannot answer the question or has no route for `start`.
    """
    validate_start(start)
    parsed_question = parse_fixed(question) if isinstance(question, str) else question
    navigation_goal = parsed_question.navigation_goal if parsed_question else None
    if navigation_goal and navigation_goal.name:
        raise EqaError(
            f"Simulated houses label no {navigation_goal.name}, "
            "so no episode can be generated for it. Ask a running robot, or use `eqa answer`."
        )
    answer_prior = load_answer_prior(weights) if parsed_question is None else None

    def prepare_in_house(source: str | int) -> Episode:
        world, rng = options.load_world(source), np.random.default_rng(seed)
        if parsed_question is not None:
            episode = make_first_feasible_episode(
                world, find_qa_pairs(world.house, parsed_question), start, rng
            )
            if episode and isinstance(parsed_question, FreeQuestion):
                episode = replace(episode, free_question=parsed_question)
        elif answer_prior is not None:
            episode = next(sample_episodes(world, answer_prior, start, rng), None)
        if episode is None:
            target = f"the {navigation_goal.target}" if navigation_goal else "a target"
            raise EqaError(
                f"House {world.house.name} has no route from start {start} that ends with "
                f"{target} in view. Try a smaller start, another question or another house."
            )
        return episode

    if house is not None:
        return prepare_in_house(house)
    for source in islice(count(TEST_SEEDS.start + seed), MAX_HOUSE_ATTEMPTS):
        try:
            return prepare_in_house(source)
        except EqaError:
            continue
    text = parsed_question.text if parsed_question else "a question"
    raise EqaError(
        f'None of {MAX_HOUSE_ATTEMPTS} houses can answer "{text}". Ask a different question.'
    )


def make_first_feasible_episode(
    world: World,
    qa_pairs: Sequence[QaPair],
    start: str,
    rng: np.random.Generator,
    goal_factory: GoalFactory = make_goal,
) -> Episode | None:
    """Return an episode for the first of `qa_pairs` that has a goal and a route, or None."""
    for qa_pair in qa_pairs:
        goal = goal_factory(world, qa_pair)
        if goal and (episode := make_episode(world, qa_pair, goal, start, rng)):
            return episode
    return None
