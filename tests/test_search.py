"""pemr-map's planner and search, in two-room houses."""

import numpy as np
import pytest

from eqa_core.labels import COLOR_NAMES
from eqa_core.motion import Action, Pose
from eqa_core.question import parse
from eqa_core.results import NOT_FOUND, View
from eqa_core.robot import RobotConfig
from eqa_lab.agents import Agent
from eqa_lab.continuous import DISCRETE_DRIVE, DriveConfig
from eqa_lab.rollout import run_episode
from eqa_perception.mapping.grid import FINE_CELL_METRES
from eqa_perception.mapping.semantic_map import SemanticMap
from eqa_sim_bridge.exploration_episodes import ExplorationEpisode
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import World
from pemr_nav.search.lattice_planner import Costmap, compute_shortest_paths, is_collision_free
from rooms import build_two_room_house, make_placement

START = Pose(1.0, 2.0, 3.0)
FRIDGE = make_placement("refrigerator", 3.5, 0.7, (0.7, 0.75, 1.8), "red")
PIANO = make_placement("piano", 7.55, 1.2, (0.62, 1.45, 1.2), "green", room=1)


@pytest.fixture(scope="module")
def agent():
    return Agent("pemr-map", None, "cpu", 0)


@pytest.fixture(scope="module")
def apartment():
    return World(build_two_room_house(FRIDGE, PIANO))


def run_question(agent, world, text, robot=None, driving=DISCRETE_DRIVE, limit=1000):
    episode = ExplorationEpisode(world, parse(text), "", START)
    return run_episode(episode, agent.navigator, agent.answerer, limit, None, driving, robot)


def test_shortest_paths_are_executable_and_cost_their_action_count():
    clearance = np.ones((120, 120), np.float32)
    clearance[:80, 55:65] = 0  # a wall with a gap beyond row 80
    observed, start = np.ones((120, 120), np.uint8), Pose(2.01, 2.01, 0.0)
    paths = compute_shortest_paths(Costmap(clearance, observed, 0 * observed), start, 200)
    assert paths.costs[(paths.positions == start[:2]).all(axis=1)].max() == 20  # half a turn
    for index in np.flatnonzero(paths.positions[:, 0] > 6)[::997]:
        pose, actions = start, paths.trace_actions(index)
        for action in actions:
            pose = pose.apply_action(action)
            assert clearance[int(pose.y / FINE_CELL_METRES), int(pose.x / FINE_CELL_METRES)] > 0
        assert pose[:2] == pytest.approx(paths.positions[index])
        assert len(actions) == paths.costs[index]


@pytest.mark.parametrize(
    ("robot", "fits"),
    [
        (RobotConfig(), True),
        (RobotConfig(radius=0.02), True),
        (RobotConfig(step_length=0.5), True),
        (RobotConfig(radius=0.45), False),
    ],
)
def test_planner_uses_robot_radius_and_step_length(robot, fits):
    semantic_map = SemanticMap(robot)
    grid = semantic_map.grid
    grid.expand_around(0, 0)
    grid["observation_state"][:] = grid["weight"][:] = 1
    grid["occupancy"][:, 60] = 1  # a wall at x = 4.8 m
    grid["occupancy"][60:68, 60] = -1  # with a doorway of 0.64 m, centred on y = 5.12 m
    costmap, start = Costmap.from_occupancy(semantic_map.occupancy, False), Pose(3.01, 3.01, 0.0)
    paths = compute_shortest_paths(costmap, start, 100)
    beyond_wall = np.flatnonzero(paths.positions[:, 0] > 5.5)
    assert bool(len(beyond_wall)) == fits
    for index in beyond_wall[::499]:
        pose, actions = start, paths.trace_actions(index)
        assert is_collision_free(costmap, start, actions)
        for action in actions:
            previous, pose = pose, pose.apply_action(action, robot.step_length)
            if previous.x < 4.84 <= pose.x:
                assert pose.y == pytest.approx(5.12, abs=0.6)
        assert pose[:2] == pytest.approx(paths.positions[index])


@pytest.mark.parametrize(
    "driving", [DISCRETE_DRIVE, DriveConfig(depth=False), DriveConfig(continuous=True)]
)
def test_search_stops_facing_target_in_adjacent_room(agent, apartment, driving):
    rollout = run_question(agent, apartment, "what color is the piano", driving=driving)
    assert (rollout.answer.text, rollout.answer.found, rollout.actions[-1]) == (
        "green",
        True,
        Action.STOP,
    )
    assert (
        abs(rollout.poses[-1].relative_pose_to(Pose(7.55, 1.2, 0)).y) < 1 < 4 < rollout.poses[-1].x
    )
    best_frame = rollout.last_frames[int(np.argmax(rollout.answer.attention))].astype(int)
    assert (best_frame[..., 1] > best_frame[..., 0] + 50).mean() > 0.02


def test_absent_target_is_not_found_only_after_complete_search(agent, apartment):
    answer = run_question(agent, apartment, "what color is the bathtub").answer
    assert (answer.text, answer.found, answer.search_complete) == (NOT_FOUND, False, True)
    guess = run_question(agent, apartment, "what color is the bathtub", limit=3).answer
    assert (guess.found, guess.search_complete, guess.confidence < 0.3) == (False, False, True)
    assert (guess.text, guess.guess in COLOR_NAMES) == (NOT_FOUND, True)
    assert "guess" in guess.message


def test_conflicting_matches_are_reported(agent):
    second = make_placement("refrigerator", 3.5, 1.7, (0.7, 0.75, 1.8), "blue")
    answer = run_question(
        agent, World(build_two_room_house(FRIDGE, second)), "what color is the fridge"
    ).answer
    assert {answer.text, *answer.other_answers} == {"red", "blue"}
    assert answer.confidence < 0.9
    assert answer.other_answers[0] in answer.message


def test_follow_up_keeps_map_unless_robot_is_displaced(agent, apartment):
    agent.navigator.clear_map()
    robot = Simulator(apartment, START)
    run_question(agent, apartment, "what color is the piano", robot)
    follow_up = run_question(agent, apartment, "what color is the fridge", robot)
    assert (follow_up.answer.text, follow_up.actions) == ("red", [Action.STOP])

    # The same odometry, in another house.
    blue = make_placement("refrigerator", 0.5, 0.7, (0.7, 0.75, 1.8), "blue")
    other = World(build_two_room_house(blue, kinds=("kitchen", "bathroom")))
    moved = run_question(agent, other, "what color is the fridge", Simulator(other, robot.pose))
    assert (moved.answer.text, len(moved.actions) > 1) == ("blue", True)


def test_search_uses_dead_reckoning_without_odometry(agent, apartment):
    robot, collided = Simulator(apartment, START), False
    agent.navigator.reset(question := parse("what color is the piano"))
    for _ in range(300):
        frame = robot.observe()
        decision = agent.navigator.decide(View(frame.rgb, None, frame.depth), collided)
        assert decision.fragment[0] == decision.action == decision.votes[0].argmax()
        if decision.action == Action.STOP:
            break
        collided = robot.step(decision.action)
    assert agent.answerer.answer(question, agent.navigator.get_evidence()).text == "green"


def test_tour_stops_early_on_positive_existence_answer(agent, apartment):
    near, far = (
        run_question(agent, apartment, f"is there a {name}") for name in ("fridge", "bathtub")
    )
    assert (near.answer.text, far.answer.text, far.answer.search_complete) == ("yes", "no", True)
    assert len(near.actions) < len(far.actions) / 2
    assert run_question(agent, apartment, "how many pianos are there").answer.text == "1"
