"""Evaluation of several navigators on the same episodes."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, cast

import msgspec
from tqdm import tqdm

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.episode import get_action_limit, validate_start
from eqa_core.motion import STEP_LENGTH_METRES
from eqa_core.question import QUESTION_KINDS
from eqa_lab.agents import Agent, get_agent_navigator_class
from eqa_lab.distributed import barrier, get_rank, parallel_map
from eqa_lab.evaluation.config import (
    EPISODES_PER_JOB,
    EvaluationConfig,
    HouseQuota,
    get_default_worker_count,
    partition_quotas,
)
from eqa_lab.evaluation.episode_files import (
    EpisodeRecord,
    append_episode_records,
    lock_episodes_file,
    read_resumable_records,
    write_episode_records,
)
from eqa_lab.evaluation.metrics import Score, score_episode, summarize_scores
from eqa_lab.evaluation.run_settings import compute_house_digest, describe_settings
from eqa_lab.rollout import Rollout, run_episode
from eqa_perception.devices import select_device
from eqa_qa_node.answerer import AnswererRouter
from eqa_qa_node.frame_answerer import FrameAnswerer
from eqa_sim_bridge.episodes import Episode
from eqa_sim_bridge.sensors.errors import IDEAL_ERRORS
from pemr_nav.policy_navigator import PolicyNavigator

if TYPE_CHECKING:  # only the policies need torch
    from eqa_lab.batched_rollout import ObservationCache

START_DECIMALS = 4

_load_agent = cache(Agent)


class EpisodeResult(NamedTuple):
    score: Score
    record: EpisodeRecord


class HouseTask(NamedTuple):
    quota: HouseQuota
    limit: int  # the maximum episode count
    digest: str  # empty without an episodes file
    records: dict[int, EpisodeRecord]  # of the finished episodes, by index

    def find_complete(self, navigators: Sequence[str]) -> set[int]:
        """Return the indices of the records that have a result for each of `navigators`."""
        return {
            index
            for index, record in self.records.items()
            if record.controls.keys() >= set(navigators[1:])
        }


def get_cached_agent(
    navigator: str, config: EvaluationConfig, row_uses_map: bool | None = None
) -> Agent:
    """Return this process's agent for `navigator`, loading it on first use. See `Agent`."""
    settings = config.weights, config.device, config.seed, config.profile, config.last_frames
    return _load_agent(navigator, *settings, row_uses_map)


@cache
def get_feature_cache(weights: Path | None, device: str) -> "ObservationCache":
    """Return this process's cache of encoded observations."""
    from eqa_lab.batched_rollout import ObservationCache

    return ObservationCache(weights, select_device(device))


def clear_network_caches() -> None:
    """Discard loaded networks, whose weight files may have changed."""
    _load_agent.cache_clear()
    get_feature_cache.cache_clear()


def evaluate_navigators(
    config: EvaluationConfig,
    navigators: Sequence[str],
    workers: int | None = None,
    episodes_file: Path | None = None,
) -> dict[str, dict[str, object]]:
    """Return the `summarize_scores` result of each navigator, by name.

    The first is the row; the others are its controls, and answer from the same kind of evidence.
    `episodes_file` receives a line as each episode ends. Episodes that it has are not run again.
    """
    validate_start(config.start)
    clear_network_caches()
    quotas, settings = config.allocate_episodes(), {}
    tasks = [HouseTask(quota, config.get_episode_limit(*quota), "", {}) for quota in quotas]
    if episodes_file:
        settings = describe_settings(config, navigators[0])
        tasks = _resume_tasks(tasks, config, episodes_file, settings)
    job = partial(_evaluate_houses, navigators, replace(config, houses=()), episodes_file, settings)
    jobs = [tasks[part] for part in partition_quotas(quotas)]
    remaining_count = sum(task.limit - len(task.find_complete(navigators)) for task in tasks)
    with ExitStack() as stack:
        if is_writer := bool(episodes_file) and get_rank() == 0:
            stack.enter_context(lock_episodes_file(cast(Path, episodes_file)))
        barrier()
        workers = workers or get_default_worker_count(remaining_count)
        results = parallel_map(job, jobs, workers, "job")
        # Under `torchrun`, records arrive as JSON values.
        houses = [msgspec.convert(h, list[EpisodeRecord]) for r in results for h in r if h]
        if not houses:
            raise EqaError(
                f"The houses have no episode for --start {config.start}. Use a smaller --start."
            )
        if episodes_file and is_writer:
            write_episode_records(episodes_file, chain.from_iterable(houses))
    return {
        name: summarize_scores([[_get_score(record, name) for record in h] for h in houses])
        for name in navigators
    }


def _resume_tasks(
    tasks: Sequence[HouseTask], config: EvaluationConfig, path: Path, settings: dict[str, str]
) -> list[HouseTask]:
    """Return `tasks` with their digests, and the records that `path` already has."""
    tasks = [task._replace(digest=compute_house_digest(config, task.quota[0])) for task in tasks]
    limits: Counter[str] = Counter()
    for task in tasks:
        limits[task.digest] = max(limits[task.digest], task.limit)
    records: dict[str, dict[int, EpisodeRecord]] = defaultdict(dict)
    for record in read_resumable_records(path, settings, limits):
        records[record.house_digest][record.index] = record
    if records and get_rank() == 0:
        tqdm.write(f"Resuming {sum(map(len, records.values()))} episodes of {path}.", sys.stderr)
    return [
        task._replace(records={i: r for i, r in records[task.digest].items() if i < task.limit})
        for task in tasks
    ]


def _evaluate_houses(
    navigators: Sequence[str],
    config: EvaluationConfig,
    episodes_file: Path | None,
    settings: dict[str, str],
    tasks: Sequence[HouseTask],
) -> list[list[EpisodeRecord]]:
    """Return the records of each of `tasks`, after running those that it lacks."""
    row, *controls = navigators
    is_batched = any(get_agent_navigator_class(name) is PolicyNavigator for name in navigators)
    pending = (
        (task, index, _release_lattice(episode))
        for task in tasks
        if len(complete := task.find_complete(navigators)) < task.limit
        for index, episode in enumerate(config.load_episodes(*task.quota))
        if index not in complete
    )
    while batch := list(islice(pending, EPISODES_PER_JOB if is_batched else 1)):
        if get_feature_cache.cache_info().currsize:
            get_feature_cache(config.weights, config.device).clear()
        if new := [item for item in batch if item[1] not in item[0].records]:
            results = _evaluate_episodes(
                get_cached_agent(row, config), [e for *_, e in new], config
            )
            for (task, index, _), result in zip(new, results, strict=True):
                task.records[index] = msgspec.structs.replace(
                    result.record, house_digest=task.digest, index=index, settings=settings
                )
        records, episodes = [task.records[index] for task, index, _ in batch], [b[2] for b in batch]
        for name in controls:
            agent = get_cached_agent(name, config, get_cached_agent(row, config).answers_from_map)
            results = _evaluate_episodes(agent, episodes, config)
            for record, result in zip(records, results, strict=True):
                record.controls[name] = result.record.metrics
        if episodes_file:
            append_episode_records(episodes_file, records)
    return [[task.records[index] for index in sorted(task.records)] for task in tasks]


def _get_score(record: EpisodeRecord, navigator: str) -> Score:
    metrics = record.metrics if navigator == record.navigator else record.controls[navigator]
    try:
        values = {**metrics, "kind": QUESTION_KINDS.index(record.kind)}
        return Score(*(values[key] for key in Score._fields))
    except (KeyError, ValueError) as error:
        raise EqaError(
            f"An episode of house {record.house!r:.80} in --episodes-file is invalid: {error!r}."
        ) from None


def _release_lattice(episode: Episode) -> Episode:
    episode.goal.release_lattice()
    return episode


def score_episodes(
    navigator: str, episodes: Sequence[Episode], config: EvaluationConfig
) -> list[Score]:
    """Return one score per episode. Elapsed time is apportioned by action count."""
    agent = get_cached_agent(navigator, config)
    return [result.score for result in _evaluate_episodes(agent, episodes, config)]


def _evaluate_episodes(
    agent: Agent, episodes: Sequence[Episode], config: EvaluationConfig
) -> list[EpisodeResult]:
    start_time = time.perf_counter()
    rollouts = run_episodes(agent, episodes, config)
    seconds_per_action = (time.perf_counter() - start_time) / sum(
        len(rollout.actions) for rollout in rollouts
    )
    results = []
    for episode, rollout in zip(episodes, rollouts, strict=True):
        score = score_episode(episode, rollout, seconds_per_action * len(rollout.actions))
        results.append(EpisodeResult(score, _build_record(agent.name, episode, rollout, score)))
    return results


def _build_record(
    navigator: str, episode: Episode, rollout: Rollout, score: Score
) -> EpisodeRecord:
    x, y, yaw = (round(float(value), START_DECIMALS) for value in episode.start)
    metrics = {**score._asdict(), "success_rate": score.success_rate}
    metrics["answered_rate"] = score.found_rate
    if score.found_rate:  # so that the mean over the lines that have the key is the precision
        metrics["precision"] = score.accuracy
    errors = vars(rollout.sensor_errors).items()
    return EpisodeRecord(
        version=1,
        house=episode.world.house.name,
        question=episode.user_question.text,
        start=(x, y, yaw),
        truth=episode.truth,
        navigator=navigator,
        answer=rollout.answer.text,
        guess=rollout.answer.guess,
        kind=episode.question.kind,
        fault=rollout.fault,
        metrics={key: float(value) for key, value in metrics.items() if key != "kind"},
        sensor_errors={key: value for key, value in errors if value != getattr(IDEAL_ERRORS, key)},
    )


def run_episodes(
    agent: Agent, episodes: Sequence[Episode], config: EvaluationConfig
) -> list[Rollout]:
    """Return one rollout per episode. A policy runs in batches where `config` allows it."""
    limit, answerer = get_action_limit(config.start), agent.answerer
    is_default_robot = config.driving.hardware.is_default and not config.driving.continuous
    supports_batching = is_default_robot and config.worlds.camera == Camera()
    step = episodes[0].world.floor_grid.step
    if config.warm and agent.builds_map:
        raise EqaError(f"--warm does not support --navigator {agent.name}. Use --navigator pemr.")
    if agent.builds_map and step != STEP_LENGTH_METRES:
        raise EqaError(
            f"--navigator {agent.name} requires a step of {STEP_LENGTH_METRES} m, got {step} m. "
            "Use --navigator pemr."
        )
    if config.warm and not supports_batching:
        raise EqaError(
            "--warm cannot be combined with --continuous, --camera-height or --profile pretrained, "
            "or with --sensors realistic, --sensor-error, --robot or --scenario."
        )
    if config.driving.continuous and step != STEP_LENGTH_METRES:
        raise EqaError(
            f"--continuous requires a step of {STEP_LENGTH_METRES} m, got {step} m. "
            "Remove --continuous."
        )
    frame_answerer = answerer.frame_answerer if isinstance(answerer, AnswererRouter) else None
    if not (agent.policy and supports_batching and isinstance(frame_answerer, FrameAnswerer)):
        run = partial(run_episode, answerer=answerer, limit=limit, driving=config.driving)
        return [run(episode, agent.get_navigator(episode)) for episode in episodes]
    from eqa_lab.batched_rollout import run_batched_episodes

    feature_cache = get_feature_cache(config.weights, config.device)
    return run_batched_episodes(
        episodes, agent.policy, frame_answerer, feature_cache, limit, warm_start=config.warm
    )
