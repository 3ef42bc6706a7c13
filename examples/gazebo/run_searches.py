"""Runs searches from anywhere on the robot path in Gazebo, one per house, and scores them.

    micromamba create -p ~/gazebo -c conda-forge gz-sim=10 gz-transport-python gz-msgs-python
    EQA_GAZEBO_PREFIX=~/gazebo python examples/gazebo/run_searches.py results --episodes 20

Gazebo supplies the physics, contacts, odometry, colour and depth. A search reaches its target if
the navigator stops by itself with the target observed in one of its last five frames. Houses that
already have a result in the output directory are skipped, so an interrupted run resumes.
"""

import argparse
import json
import math
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from gazebo_process import find_gazebo_prefix
from gazebo_session import GazeboSession
from world_export import export_world

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_core.episode import TEST_SEEDS, get_action_limit
from eqa_core.motion import Action
from eqa_core.results import ANSWER_FRAME_COUNT
from eqa_interfaces.action import Ask
from eqa_lab.evaluation.config import EvaluationConfig
from eqa_sim_bridge.episodes import Episode
from eqa_sim_bridge.scenarios.start_area import find_start_exclusions
from eqa_sim_bridge.sensors.rigs import SensorRig
from pemr_nav.base.polygons import format_polygons


def load_episode(house: int) -> Episode:
    """Return the first episode that `eqa eval --start anywhere` samples in `house`."""
    episode = next(EvaluationConfig([house], "anywhere", 1).load_episodes(house, 1), None)
    if episode is None:
        raise EqaError(f"House {house} has no episode. Choose another --first-house.")
    return episode


def declare_start_area(episode: Episode) -> list[str]:
    """Return the parameters that declare the free floor, as `eqa eval --continuous` does."""
    rig = SensorRig(Camera(), Camera())
    exclusions = find_start_exclusions(episode.world, episode.start, rig.start_clearance, rig)
    return [
        f"start_clearance:={rig.start_clearance:.2f}",
        f"start_exclusions:='{format_polygons(exclusions)}'",
    ]


def run_search(
    episode: Episode, max_actions: int, parameters: Sequence[str], output_directory: Path
) -> dict[str, Any]:
    """Return the scores of `episode`. The world and Gazebo's log are left in `output_directory`."""
    start_time = time.monotonic()
    world_file = export_world(episode.world.house, episode.start, output_directory)
    with ExitStack() as cleanup:
        session = GazeboSession(world_file, [*declare_start_area(episode), *parameters], cleanup)
        result = session.ask_question(episode.question.text, max_actions)
    return score_search(episode, session, result) | {"wall_seconds": time.monotonic() - start_time}


def score_search(episode: Episode, session: GazeboSession, result: Ask.Result) -> dict[str, Any]:
    """Apply the evaluation protocol's `observed` rule to Gazebo's true pose at each decision."""
    world, bridge = episode.world, session.bridge
    poses = np.array([bridge.true_poses[stamp] for stamp, _ in session.feedback]).reshape(-1, 3)
    observed = episode.is_target_observed(
        world.renderer.count_pixels(poses, world.evaluation_camera, episode.target)
    )
    actions = [feedback.action for _, feedback in session.feedback]
    has_answer = result.outcome in (Ask.Result.ANSWERED, Ask.Result.NOT_FOUND)
    has_stopped = has_answer and actions[-1:] == [Action.STOP]
    final_pose = bridge.true_poses[max(bridge.true_poses)]
    return {
        "house": world.house.name,
        "question": episode.question.text,
        "outcome": result.outcome,
        "message": result.message,
        "answer": result.answer,
        "correct": result.answer == episode.truth,
        "reached": bool(has_stopped and observed[-ANSWER_FRAME_COUNT:].any()),
        "ever_observed": bool(observed.any()),
        "contacts": len(bridge.contacts),
        "steps": len(actions),
        "refused_steps": sum(feedback.collided for _, feedback in session.feedback),
        "odometry_error_metres": math.dist(
            episode.start.compose(bridge.odometry)[:2], final_pose[:2]
        ),
        "simulated_seconds": session.gazebo.time_ns / 1e9,
        "contact_points": [(c.stamp_ns / 1e9, *c.fields["points"][0]) for c in bridge.contacts],
        # Per decision: simulated seconds, x, y, yaw, action, whether the previous move was blocked.
        "trace": [
            (stamp / 1e9, *pose, feedback.action, feedback.collided)
            for pose, (stamp, feedback) in zip(
                poses.round(3).tolist(), session.feedback, strict=True
            )
        ],
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--episodes", type=int, default=1)
    parser.add_argument("--first-house", type=int, default=TEST_SEEDS.start, help="a seed")
    parser.add_argument("--max-actions", type=int, default=get_action_limit("anywhere"))
    parser.add_argument(
        "--parameters", nargs="+", default=[], metavar="NAME:=VALUE", help="for every node"
    )
    arguments = parser.parse_args()
    if min(arguments.episodes, arguments.max_actions) < 1:
        parser.error("--episodes and --max-actions must be at least 1.")
    return arguments


def main() -> None:
    arguments, scores = parse_arguments(), []
    find_gazebo_prefix()
    settings = {name: getattr(arguments, name) for name in ("max_actions", "parameters")}
    for house in range(arguments.first_house, arguments.first_house + arguments.episodes):
        score_file = arguments.output_directory / f"{house}.json"
        if not score_file.exists():
            house_directory = arguments.output_directory / str(house)
            score = run_search(load_episode(house), **settings, output_directory=house_directory)
            (house_directory / "score.json").write_text(json.dumps(score | {"settings": settings}))
            (house_directory / "score.json").replace(score_file)  # atomic
        scores.append(score := json.loads(score_file.read_text()))
        if score["settings"] != settings:
            raise EqaError(
                f"{score_file} was run with {score['settings']}, not {settings}. "
                "Use another output_directory."
            )
        keys = "house", "outcome", "reached", "correct", "contacts", "steps", "refused_steps"
        print(", ".join(f"{key} {score[key]}" for key in keys), score["message"], flush=True)
    success_count = sum(score["reached"] and not score["contacts"] for score in scores)
    print(f"{success_count} of {len(scores)} searches reached their target with no contact.")


if __name__ == "__main__":
    try:
        main()
    except EqaError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
