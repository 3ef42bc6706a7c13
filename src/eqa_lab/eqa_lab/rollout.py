"""Drives the episode state machine with a simulator in this process."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from eqa_core.episode_state import EpisodePhase, EpisodeState
from eqa_core.motion import Action, Pose
from eqa_core.observation import Observation
from eqa_core.question import Command
from eqa_core.requests import get_navigation_goal
from eqa_core.results import UNKNOWN, Answer, Answerer, Decision, Navigator, adapt_navigator
from eqa_lab.continuous import DISCRETE_DRIVE, DriveConfig
from eqa_sim_bridge.episodes import Episode
from eqa_sim_bridge.exploration_episodes import ExplorationEpisode
from eqa_sim_bridge.sensors.errors import IDEAL_ERRORS, SensorErrors
from eqa_sim_bridge.simulator import Simulator

ABORTED_ANSWER = Answer(UNKNOWN, 0.0, found=False)


@dataclass(frozen=True)
class Rollout:
    actions: list[Action]
    collisions: list[bool]  # per action
    poses: list[Pose]  # ground truth, per observation
    target_pixels: list[int]  # per observation, scaled to the default camera's resolution
    last_frames: list[np.ndarray]  # the answerer's input
    answer: Answer
    contacts: int = 0  # physical contacts; `collisions` also counts steps rejected by the monitor
    falls: int = 0
    fault: str = ""  # why the robot could not continue; `answer` is then UNKNOWN
    sensor_errors: SensorErrors = IDEAL_ERRORS
    builds_map: bool = False  # of the navigator

    @property
    def scored_answer(self) -> tuple[str, float]:
        """The text and confidence that `accuracy` scores.

        The guess counts if the robot ran out of actions. So it does for a navigator without a map,
        which cannot establish that a target is absent.
        """
        answer, is_cut_off = self.answer, self.actions[-1:] != [Action.STOP]
        if answer.guess and (is_cut_off or not self.builds_map):
            return answer.guess, answer.guess_confidence
        return answer.text, answer.confidence


StepCallback = Callable[[Pose, np.ndarray, Decision, bool], None]


def run_episode(
    episode: Episode | ExplorationEpisode,
    navigator: Navigator,
    answerer: Answerer,
    limit: int,
    watch: StepCallback | None = None,
    driving: DriveConfig = DISCRETE_DRIVE,
    robot: Simulator | None = None,
) -> Rollout:
    """Return the rollout of `episode`, with at most `limit` actions.

    `watch` receives each step's true pose, (H, W, 3) frame, decision and collision flag.
    With the `robot` of an earlier episode, this one continues from its pose and keeps the map.
    """
    navigator = adapt_navigator(navigator)
    simulator = robot or driving.create_robot(
        episode.world, episode.start, navigator, episode.trail
    )
    initial_contacts, initial_falls = simulator.contacts, simulator.falls
    poses: list[Pose] = []
    target_pixels: list[int] = []

    def capture_observation() -> Observation:
        capture = simulator.capture(driving.depth)
        target_pixels.append(capture.count_target_pixels(episode.target))
        poses.append(simulator.pose)
        return capture.observation

    goal = get_navigation_goal(request := episode.user_question)
    state = EpisodeState(navigator, goal, capture_observation(), limit, keep_map=robot is not None)
    while state.phase is EpisodePhase.DECIDING:
        decision = state.decide()
        collided = simulator.step(decision.action)
        if watch:
            watch(poses[-1], state.view.rgb, decision, collided)
        if decision.action != Action.STOP:
            state.complete_move(capture_observation(), collided)
        if simulator.fault:
            break
    if simulator.fault:
        frames, answer = [state.view.rgb], replace(ABORTED_ANSWER, cause=simulator.fault)
    else:
        evidence = state.get_evidence()
        frames = evidence.frames
        if isinstance(request, Command):
            answer = state.get_command_result()
        else:
            answer = answerer.answer(request, evidence)
    return Rollout(
        state.actions,
        state.collisions,
        poses,
        target_pixels,
        frames,
        answer,
        simulator.contacts - initial_contacts,
        simulator.falls - initial_falls,
        simulator.fault,
        simulator.sensors.errors,
        navigator.builds_map,
    )
