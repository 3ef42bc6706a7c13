"""Runs one episode, in process or through the ROS nodes, and records it for reports."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np

from eqa_core import EqaError
from eqa_core.episode import DEFAULT_NAVIGATOR, TEST_SEEDS
from eqa_core.motion import Pose
from eqa_core.profile import SIM_PROFILE, Profile
from eqa_core.requests import read_request
from eqa_core.results import Decision, adapt_navigator
from eqa_lab.agents import SCRIPTED_CONTROLS, Agent, get_agent_navigator_class
from eqa_lab.continuous import DISCRETE_DRIVE, DriveConfig
from eqa_lab.report.recording import EpisodeRecording, RecordedStep
from eqa_lab.rollout import run_episode
from eqa_lab.ros import EpisodeTrace, ask_over_ros
from eqa_perception.devices import configure_threads
from eqa_perception.language.rewriting import resolve_question
from eqa_sim_bridge.episodes import Episode, prepare_episode
from eqa_sim_bridge.exploration_episodes import ExplorationEpisode, prepare_any_episode
from eqa_sim_bridge.world import DEFAULT_WORLD_OPTIONS, WorldOptions
from pemr_nav.map_store import MapStore


def record_episode(
    house: str | None = None,
    question: str | None = None,
    navigator: str = DEFAULT_NAVIGATOR,
    start: str = "30",
    seed: int = 0,
    weights: Path | None = None,
    device: str = "auto",
    ros: bool = False,
    worlds: WorldOptions = DEFAULT_WORLD_OPTIONS,
    profile: Profile = SIM_PROFILE,
    driving: DriveConfig = DISCRETE_DRIVE,
    masks: bool = True,
    map_file: Path | None = None,
) -> EpisodeRecording:
    """Return the recording of one episode. The arguments are those of `eqa ask`.

    With `masks`, each step includes the navigator's masks, for reports, animations and bags.
    """
    configure_threads(profile)
    if map_file and house is None:  # the question and the seed must not select another house
        house = str(TEST_SEEDS.start)
    builds_map = get_agent_navigator_class(navigator).builds_map
    parsed_question = None if question is None else read_request(profile, question, builds_map)
    if parsed_question and not ros:
        parsed_question = resolve_question(parsed_question, profile)
    if ros and navigator in SCRIPTED_CONTROLS:
        raise EqaError(f"No node can run --navigator {navigator}. Leave out --ros.")
    if ros and driving.continuous:
        raise EqaError("--continuous cannot be combined with --ros: it runs in simulated time.")

    def validate_episode(episode: Episode | ExplorationEpisode) -> None:
        if isinstance(episode, ExplorationEpisode) and not (
            builds_map or episode.user_question.kind == "stop"
        ):
            # Raises an error that names the missing or ambiguous target.
            goal = episode.user_question.navigation_goal
            prepare_episode(house, goal.text, start, seed, weights, worlds)

    if ros:
        result = ask_over_ros(
            house,
            question,
            start,
            seed,
            navigator,
            weights,
            device,
            worlds,
            profile,
            depth=driving.depth,
            record_masks=masks,
            validate_episode=validate_episode,
            hardware=driving.hardware,
            map_file=map_file,
        )
    else:
        episode = prepare_any_episode(house, parsed_question, start, seed, weights, worlds)
        validate_episode(episode)  # before the agent, which may download models
        agent = Agent(navigator, weights, device, seed, profile)
        store = MapStore(map_file, agent.navigator, profile.profile) if map_file else None
        with store or nullcontext():
            limit = episode.get_action_limit(start)
            result = _run_in_process(episode, agent, limit, driving, masks, store)
    world = result.episode.world
    # The draw is deterministic, so it repeats the hazards of the episode.
    environment = driving.hardware.sample_episode_hardware(world, result.episode.trail).environment
    return EpisodeRecording(
        navigator,
        result.episode.user_question,
        result.steps,
        result.evidence_frames if result.answer.attention else [],
        result.answer,
        environment.house,
        result.episode.truth,
        result.episode.target,
        result.final_pose,
        result.map_snapshot,
        result.map_warning,
    )


def _run_in_process(
    episode: Episode | ExplorationEpisode,
    agent: Agent,
    max_actions: int,
    driving: DriveConfig,
    record_masks: bool,
    store: MapStore | None,
) -> EpisodeTrace:
    navigator = adapt_navigator(agent.get_navigator(episode))
    steps = []

    def record_step(pose: Pose, rgb: np.ndarray, decision: Decision, collided: bool) -> None:
        masks = navigator.get_masks() if record_masks else None
        steps.append(RecordedStep(pose, rgb, decision, collided, masks))
        if store:
            store.save_if_due()

    # An existing robot makes the episode a follow-up, which keeps the map.
    robot = None
    if store:
        robot = driving.create_robot(episode.world, episode.start, navigator, episode.trail)
    rollout = run_episode(
        episode, navigator, agent.answerer, max_actions, record_step, driving, robot
    )
    if rollout.fault:
        raise EqaError(rollout.fault)
    return EpisodeTrace(
        question=episode.user_question.text,
        answer=rollout.answer,
        actions=rollout.actions,
        episode=episode,
        steps=steps,
        evidence_frames=rollout.last_frames,
        final_pose=rollout.poses[-1],
        map_snapshot=navigator.get_map_snapshot(),
        map_warning=store.warning if store else "",
    )
