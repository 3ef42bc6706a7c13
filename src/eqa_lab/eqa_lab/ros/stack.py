"""Runs the three nodes in one process, for machines without `ros2 launch`."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rclpy.parameter import Parameter

from eqa_core.episode_state import EpisodeState
from eqa_core.profile import Profile
from eqa_core.requests import read_request
from eqa_core.results import Decision, Evidence, Navigator
from eqa_core.ros.isolation import (
    build_remap_arguments,
    generate_private_namespace,
    use_private_environment,
)
from eqa_lab.report.recording import RecordedStep
from eqa_lab.ros.client import RosSession
from eqa_lab.ros.replies import EpisodeTrace
from eqa_qa_node.ros.node import AnswererNode
from eqa_sim_bridge.episodes import Episode
from eqa_sim_bridge.exploration_episodes import ExplorationEpisode
from eqa_sim_bridge.hardware import IDEAL_HARDWARE, HardwareConfig
from eqa_sim_bridge.ros.node import SimNode
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import DEFAULT_WORLD_OPTIONS, WorldOptions
from pemr_nav.ros.node import NavigatorNode
from pemr_nav.ros.pilot import EpisodeListener


class EpisodeRecorder(EpisodeListener):
    """Records the navigator node's steps with the simulator node's ground-truth poses."""

    def __init__(self, simulator: Simulator, navigator: Navigator, record_masks: bool) -> None:
        self._simulator, self._navigator, self._record_masks = simulator, navigator, record_masks
        self.steps: list[RecordedStep] = []
        self.evidence = Evidence(())

    def on_decision(self, state: EpisodeState, decision: Decision) -> None:
        masks = self._navigator.get_masks() if self._record_masks else None
        pose = self._simulator.pose
        self.steps.append(RecordedStep(pose, state.view.rgb, decision, False, masks))

    def on_evidence(self, state: EpisodeState, evidence: Evidence) -> None:
        self.evidence = evidence
        self.steps = [
            replace(step, collided=collided)
            for step, collided in zip(self.steps, state.collisions, strict=True)
        ]


def build_stack_parameters(
    house: str | None,
    seed: int,
    navigator: str,
    weights: Path | None,
    device: str,
    worlds: WorldOptions,
    profile: Profile,
    hardware: HardwareConfig,
    map_file: Path | None = None,
) -> dict[str, object]:
    """Return the ROS parameters of the three nodes, from the options of a command."""
    return {
        "house": house or "",
        "seed": seed,
        "navigator": navigator,
        "weights": str(weights or ""),
        "device": device,
        "map_file": str(map_file or ""),
        "simulator": worlds.simulator,
        "furniture": os.pathsep.join(map(str, worlds.furniture)),
        "camera_height": worlds.camera.mount_height,
        "sensors": hardware.sensors,
        "robot": hardware.robot,
        "scan": hardware.scan,
        "scenario": ",".join(hardware.scenarios),
        "sensor_error": ",".join(f"{name}={value}" for name, value in hardware.error_overrides),
        **vars(profile),
    }


def run_stack(
    house: str | None,
    question: str | None,
    start: str,
    seed: int,
    navigator: str,
    weights: Path | None,
    device: str,
    worlds: WorldOptions | None,
    profile: Profile,
    depth: bool,
    record_masks: bool,
    validate_episode: Callable[[Episode | ExplorationEpisode], None] | None,
    hardware: HardwareConfig | None = None,
    map_file: Path | None = None,
) -> EpisodeTrace:
    """Return the recorded episode. See `eqa_lab.ros.ask_over_ros`."""
    worlds, hardware = worlds or DEFAULT_WORLD_OPTIONS, hardware or IDEAL_HARDWARE
    parameters = {
        **build_stack_parameters(
            house, seed, navigator, weights, device, worlds, profile, hardware, map_file
        ),
        "question": "" if question is None else read_request(profile, question).text,
        "start": start,
        **({} if depth else {"depth_topic": ""}),
    }
    # Each node reads only the parameters that it declares.
    overrides = [Parameter(name, value=value) for name, value in parameters.items()]
    remaps = build_remap_arguments(generate_private_namespace())
    with use_private_environment(RCUTILS_LOGGING_USE_STDOUT="0"), ExitStack() as cleanup:
        # Logged warnings would duplicate the error that the caller receives.
        session = RosSession([*remaps, "--log-level", "error"], cleanup)
        sim_node = session.add_node(SimNode, parameter_overrides=overrides)
        episode, simulator = sim_node.episode, sim_node.simulator
        if validate_episode:
            validate_episode(episode)
        navigator_node = session.add_node(NavigatorNode, parameter_overrides=overrides)
        recorder = EpisodeRecorder(simulator, navigator_node.navigator, record_masks)
        navigator_node.episode_runner.listener = recorder
        session.add_node(AnswererNode, parameter_overrides=overrides)
        reply = session.ask(episode.user_question.text, episode.get_action_limit(start))
        map_warning = navigator_node.map_keeper.flush_changes()
    return EpisodeTrace(
        **vars(reply),
        episode=episode,
        steps=recorder.steps,
        evidence_frames=recorder.evidence.frames,
        final_pose=simulator.pose,
        map_snapshot=navigator_node.navigator.get_map_snapshot(),
        map_warning=map_warning,
    )
