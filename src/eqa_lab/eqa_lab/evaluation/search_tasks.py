"""Evaluation of tasks that require a map: absent and named targets, counts and follow-ups."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TypeVar, cast

import numpy as np

from eqa_core import EqaError
from eqa_core.episode import get_action_limit
from eqa_core.motion import Action
from eqa_core.question import Command
from eqa_core.results import NOT_FOUND
from eqa_lab.datasets.dataset_file import StoredHouse
from eqa_lab.distributed import parallel_map
from eqa_lab.evaluation.bootstrap import bootstrap_mean_interval
from eqa_lab.evaluation.changed_houses import CHANGES, change_object
from eqa_lab.evaluation.config import EvaluationConfig, HouseQuota
from eqa_lab.evaluation.house_questions import sample_house_questions
from eqa_lab.evaluation.named_targets import is_target_position, sample_named_episodes
from eqa_lab.evaluation.navigation import clear_network_caches, get_cached_agent
from eqa_lab.rollout import Rollout, run_episode
from eqa_sim_bridge.episodes import Episode
from eqa_sim_bridge.exploration_episodes import ExplorationEpisode, sample_absent_target_episodes
from eqa_sim_bridge.houses.sources import load_blueprint
from eqa_sim_bridge.world import World
from pemr_nav.search.navigator import MapNavigator

QUESTIONS_PER_SEQUENCE = 5
MAX_CANDIDATE_EPISODES = 40  # sampled per house to find distinct targets
MAX_ACTIONS = get_action_limit("anywhere")

AnyEpisode = TypeVar("AnyEpisode", Episode, ExplorationEpisode)


def evaluate_absent_targets(
    config: EvaluationConfig, navigator: str, workers: int | None
) -> dict[str, object]:
    """Return metrics for questions about object classes that are absent from the house."""
    clear_network_caches()
    job = partial(_run_absent_targets, replace(config, houses=()), navigator)
    houses = [
        np.array(rows)
        for rows in parallel_map(job, config.allocate_episodes(), workers, "house")
        if rows
    ]
    return _summarize_rows(houses, ("not_found_rate", "complete_rate", "found_rate", "steps"))


def evaluate_named_targets(
    config: EvaluationConfig, navigator: str, workers: int | None
) -> dict[str, object]:
    """Return metrics for searches by name, for objects outside the known classes.

    An object is found if the robot stops, having accepted an object at the target's position.
    """
    clear_network_caches()
    job = partial(_run_named_targets, replace(config, houses=()), navigator)
    house_rows = parallel_map(job, config.allocate_episodes(), workers, "house")
    houses = [np.array(rows) for rows in house_rows if rows]
    return _summarize_rows(houses, ("found_rate", "wrong_object_rate", "accuracy", "steps"))


def evaluate_follow_ups(
    config: EvaluationConfig, navigator: str, workers: int | None
) -> dict[str, object]:
    """Return metrics for one sequence of questions per house, each about a different object.

    Each question starts from the final pose and map of the previous one.
    """
    clear_network_caches()
    sources = config.houses[: max(config.episodes // QUESTIONS_PER_SEQUENCE, 1)]
    job = partial(_run_follow_ups, replace(config, houses=(), start="anywhere"), navigator)
    house_rows = parallel_map(
        job, [(house, MAX_CANDIDATE_EPISODES) for house in sources], workers, "house"
    )
    houses = [np.array(rows) for rows in house_rows if len(rows) == QUESTIONS_PER_SEQUENCE]
    result = _summarize_rows(houses, ("accuracy", "steps"))
    accuracy, steps = np.mean(houses, axis=0).T.tolist()
    by_question = {"accuracy_by_question": accuracy, "steps_by_question": steps}
    return {**result, "last_over_first": steps[-1] / steps[0], **by_question}


def evaluate_house_questions(
    config: EvaluationConfig, navigator: str, workers: int | None
) -> dict[str, object]:
    """Return metrics for count and existence questions. Each starts with an empty map."""
    clear_network_caches()
    job = partial(_run_house_questions, replace(config, houses=()), navigator)
    house_rows = parallel_map(job, config.allocate_episodes(), workers, "house")
    houses = [np.array(rows, float) for rows in house_rows if rows]
    result = _summarize_rows(houses, ("accuracy", "exact_rate", "complete_rate", "steps"), 1)
    return result | _summarize_groups(houses, ("exist", "count"))


def evaluate_changes(
    config: EvaluationConfig, navigator: str, workers: int | None
) -> dict[str, object]:
    """Return metrics for a question about an object that changed after the robot found it.

    Either the robot still faces it, or it returns to its start and `max_memory_age` passes.
    """
    clear_network_caches()
    sources = list(enumerate(config.houses[: config.episodes]))
    job = partial(_run_change, replace(config, houses=(), start="anywhere"), navigator)
    houses = [np.array([row], float) for row in parallel_map(job, sources, workers, "house") if row]
    result = _summarize_rows(houses, ("accuracy", "steps"), 1)
    names = [f"{change}{suffix}" for suffix in ("", "_later") for change in CHANGES]
    return result | _summarize_groups(houses, names)


def _run_sampled_episodes(
    config: EvaluationConfig,
    navigator: str,
    quota: HouseQuota,
    sample_episodes: Callable[[World, np.random.Generator], Iterable[AnyEpisode]],
) -> Iterator[tuple[AnyEpisode, Rollout]]:
    agent, world = get_cached_agent(navigator, config), config.load_world(quota[0])
    for episode in islice(sample_episodes(world, config.create_rng(world)), quota[1]):
        rollout = run_episode(
            episode, agent.navigator, agent.answerer, MAX_ACTIONS, driving=config.driving
        )
        yield episode, rollout


def _run_house_questions(
    config: EvaluationConfig, navigator: str, quota: HouseQuota
) -> list[list[float]]:
    rows: list[list[float]] = []
    for episode, rollout in _run_sampled_episodes(config, navigator, quota, sample_house_questions):
        answer, is_count = rollout.answer, episode.user_question.kind == "count"
        is_correct = [text == episode.truth for text in (rollout.scored_answer[0], answer.text)]
        rows.append([is_count, *is_correct, answer.search_complete, len(rollout.actions)])
    return rows


def _run_change(
    config: EvaluationConfig, navigator: str, source: tuple[int, int | str | StoredHouse]
) -> list[float]:
    """Return the group, correctness and action count; empty unless the robot finds the target."""
    number, house = source
    if isinstance(house, StoredHouse) or config.worlds.furniture:
        raise EqaError("--changes requires generated houses with their own furniture.")
    agent, blueprint = get_cached_agent(navigator, config), load_blueprint(house)
    group = number % (2 * len(CHANGES))
    for episode in islice(
        config.load_episodes(house, MAX_CANDIDATE_EPISODES), MAX_CANDIDATE_EPISODES
    ):
        world, change = episode.world, CHANGES[group % len(CHANGES)]
        is_unique = episode.question.kind in ("location", "color")
        if is_unique and (
            changed := change_object(
                blueprint, world, episode.target, change, config.create_rng(world)
            )
        ):
            break
    else:
        return []
    driving, map_navigator = config.driving, cast(MapNavigator, agent.navigator)
    run = partial(
        run_episode,
        navigator=map_navigator,
        answerer=agent.answerer,
        limit=MAX_ACTIONS,
        driving=driving,
    )
    map_navigator.clear_map()
    robot = driving.create_robot(world, episode.start, map_navigator, episode.trail)
    first = run(episode, robot=robot)
    if not (first.answer.found and episode.is_target_observed(first.target_pixels)[-1]):
        return []
    if group >= len(CHANGES):
        run(
            ExplorationEpisode(world, Command("return", "go_to_start"), "", robot.pose), robot=robot
        )
        map_navigator.map_builder.semantic_map.time += map_navigator.max_memory_age
    world = config.worlds.build_world(changed.house)
    robot = driving.create_robot(world, robot.pose, map_navigator)
    rollout = run(ExplorationEpisode(world, changed.question, "", robot.pose), robot=robot)
    return [group, rollout.answer.text == changed.truth, len(rollout.actions)]


def _run_absent_targets(
    config: EvaluationConfig, navigator: str, quota: HouseQuota
) -> list[list[float]]:
    rows: list[list[float]] = []
    for _, rollout in _run_sampled_episodes(
        config, navigator, quota, sample_absent_target_episodes
    ):
        answer = rollout.answer
        rows.append(
            [answer.text == NOT_FOUND, answer.search_complete, answer.found, len(rollout.actions)]
        )
    return rows


def _run_named_targets(
    config: EvaluationConfig, navigator: str, quota: HouseQuota
) -> list[list[float]]:
    agent = get_cached_agent(navigator, config)
    rows: list[list[float]] = []
    for episode, rollout in _run_sampled_episodes(config, navigator, quota, sample_named_episodes):
        evidence, is_accepted, is_found = agent.navigator.get_evidence(), False, False
        has_stopped = rollout.actions[-1] == Action.STOP
        if has_stopped and evidence and evidence.scene_graph and evidence.target is not None:
            position = evidence.scene_graph.objects.positions[evidence.target]
            map_pose = cast(MapNavigator, agent.navigator).map_builder.pose
            is_accepted = True
            is_found = is_target_position(episode, position, map_pose, rollout.poses[-1])
        is_correct = rollout.scored_answer[0] == episode.truth
        rows.append([is_found, is_accepted and not is_found, is_correct, len(rollout.actions)])
    return rows


def _run_follow_ups(
    config: EvaluationConfig, navigator: str, quota: HouseQuota
) -> list[list[float]]:
    agent, robot = get_cached_agent(navigator, config), None
    agent.navigator.clear_map()
    rows: list[list[float]] = []
    for episode in islice(
        _filter_distinct_targets(config.load_episodes(*quota)), QUESTIONS_PER_SEQUENCE
    ):
        robot = robot or config.driving.create_robot(
            episode.world, episode.start, agent.navigator, episode.trail
        )
        rollout: Rollout = run_episode(
            episode, agent.navigator, agent.answerer, MAX_ACTIONS, None, config.driving, robot
        )
        rows.append([rollout.scored_answer[0] == episode.truth, len(rollout.actions)])
    return rows


def _filter_distinct_targets(episodes: Iterator[Episode]) -> Iterator[Episode]:
    targets = set()
    for episode in episodes:
        if episode.target not in targets:
            targets.add(episode.target)
            yield episode


def _summarize_groups(houses: Sequence[np.ndarray], names: Sequence[str]) -> dict[str, object]:
    """Return the accuracy of each group, given rows that start with its index and correctness."""
    groups, correct = np.concatenate(houses).T[:2]
    return {
        names[int(group)]: float(correct[groups == group].mean()) for group in np.unique(groups)
    }


def _summarize_rows(
    houses: Sequence[np.ndarray], keys: Sequence[str], first_column: int = 0
) -> dict[str, object]:
    houses = [house[:, first_column:] for house in houses]
    if not houses:
        raise EqaError("The houses have too few questions for this task. Use other --houses.")
    table = np.concatenate(houses).astype(float)
    intervals = {
        key: bootstrap_mean_interval([h[:, n] for h in houses]) for n, key in enumerate(keys)
    }
    means = dict(zip(keys, table.mean(axis=0).tolist(), strict=True))
    return {"episodes": len(table), "houses": len(houses), **means, "intervals": intervals}
