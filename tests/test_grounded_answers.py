"""The robot's answers rest on what it saw: memory, coverage and commands, in two-room houses."""

import copy
import math
from dataclasses import replace

import numpy as np
import pytest

from eqa_core import EqaError
from eqa_core.motion import Action, Pose
from eqa_core.profile import SIM_PROFILE
from eqa_core.question import parse
from eqa_core.requests import read_request
from eqa_core.results import NOT_FOUND, UNKNOWN, Evidence
from eqa_lab.agents import Agent
from eqa_lab.rollout import run_episode
from eqa_sim_bridge.exploration_episodes import ExplorationEpisode
from eqa_sim_bridge.simulator import Simulator
from eqa_sim_bridge.world import World
from rooms import build_two_room_house, make_placement

START = Pose(1.0, 2.0, 0.0)
FRIDGE = make_placement("refrigerator", 3.5, 0.7, (0.7, 0.75, 1.8), "red")
PIANO = make_placement("piano", 7.55, 1.2, (0.62, 1.45, 1.2), "green", room=1)
APPLIANCES = (
    make_placement("range oven", 3.55, 1.6, (0.65, 0.7, 0.9), "white"),
    replace(make_placement("dishwasher", 2.0, 0.4, (0.6, 0.6, 0.85), "grey"), yaw=math.pi / 2),
)


def build_world(*placements):
    return World(build_two_room_house(*placements, *APPLIANCES))


class Session:
    """One robot that keeps its map while the house around it is replaced."""

    def __init__(self, agent, world):
        self.navigator, self.answerer = agent.navigator, agent.answerer
        self.robot = Simulator(world, START)
        self.navigator.clear_map()

    def ask(self, text, limit=1000, world=None):
        if world:
            self.robot = Simulator(world, self.robot.pose)
        episode = ExplorationEpisode(self.robot.world, read_request(SIM_PROFILE, text), "", START)
        return run_episode(episode, self.navigator, self.answerer, limit, robot=self.robot)

    def clone(self):
        builder = self.navigator.map_builder
        shared = self.answerer, self.robot.world, builder.perception_model, builder.classifier
        return copy.deepcopy(self, {id(part): part for part in shared})


@pytest.fixture(scope="module")
def agent():
    return Agent("pemr-map", None, "cpu", 0)


@pytest.fixture(scope="module")
def world():
    return build_world(FRIDGE, PIANO)


@pytest.fixture(scope="module")
def first_search(agent, world):
    session = Session(agent, world)
    rollout = session.ask("what color is the piano?")
    return session.clone(), rollout


@pytest.fixture
def facing_piano(first_search):
    return first_search[0].clone()


def test_answer_carries_its_frame_box_position_and_view_pose(first_search, world):
    rollout = first_search[1]
    (detection,), (position, view_pose) = rollout.answer.evidence, rollout.answer.target_pose
    assert (rollout.answer.text, detection.label, detection.age) == ("green", "piano", 0)
    assert math.dist(position, (7.55, 1.2, 0.6)) < 0.5
    frame = world.viewer.render([view_pose], world.camera).get_frame(0)
    assert np.abs(frame.rgb.astype(int) - rollout.last_frames[detection.frame]).mean() < 2
    rows, columns = np.nonzero(frame.instances == 1)
    expected = np.array([columns.min(), rows.min(), columns.max(), rows.max()]) / (128, 96, 128, 96)
    np.testing.assert_allclose(detection.box, expected, atol=0.1)


def test_repainted_object_in_view_overrules_memory(facing_piano):
    repainted = build_world(FRIDGE, replace(PIANO, color="purple"))
    assert facing_piano.ask("what color is the piano?", world=repainted).answer.text == "purple"
    assert facing_piano.ask("what color is the fridge?").actions == [Action.STOP]


def test_removed_object_in_view_is_not_found(facing_piano):
    answer = facing_piano.ask("where is the piano?", 20, build_world(FRIDGE)).answer
    assert (answer.text, answer.found, answer.evidence) == (NOT_FOUND, False, ())


def test_memory_states_its_age_and_is_checked_past_max_memory_age(facing_piano):
    repainted = build_world(replace(FRIDGE, color="blue"), PIANO)
    remembered = facing_piano.ask("what color is the fridge?", world=repainted).answer
    assert (remembered.text, "last seen" in remembered.message) == ("red", True)
    facing_piano.navigator.max_memory_age = remembered.age / 2
    checked = facing_piano.ask("what color is the fridge?").answer
    assert (checked.text, checked.message) == ("blue", "")


def test_question_about_an_absent_object_keeps_the_map(facing_piano):
    assert facing_piano.ask("where is the bathtub?", 7).answer.text == NOT_FOUND
    again = facing_piano.ask("what color is the piano?")
    assert (again.answer.text, again.actions) == ("green", [Action.STOP])


def test_cut_tour_gives_unknown_or_a_lower_bound(agent, world):
    session = Session(agent, world)
    for text in ("is there a toilet?", "how many beds are there?"):
        answer = session.ask(text, 4).answer
        assert (answer.text, answer.found, answer.search_complete) == (UNKNOWN, False, False)
        assert "action limit" in answer.message
    answer = session.ask("how many refrigerators are there?", 4).answer
    assert (answer.text, answer.found, answer.search_complete) == ("at least 1", True, False)


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize("text", ["is there a toilet?", "how many beds", "where is the sofa?"])
def test_blank_frames_give_unknown_with_the_cause(agent, level, text):
    frames = np.full((8, 96, 128, 3), level, np.uint8)
    answer = agent.answerer.answer(parse(text), Evidence.from_frames(frames))
    assert (answer.text, answer.found, "black or white" in answer.message) == (UNKNOWN, False, True)


def test_room_tour_stops_once_the_room_is_covered(agent, world):
    rollout = Session(agent, world).ask("how many refrigerators are in the kitchen?")
    assert (rollout.answer.text, rollout.answer.search_complete) == ("1", True)
    assert max(pose.x for pose in rollout.poses) < 5.5  # the office ends at 8 m


def test_description_is_of_the_current_view(facing_piano):
    rollout = facing_piano.ask("what do you see?")
    assert ("green piano" in rollout.answer.text, rollout.actions) == (True, [Action.STOP])
    assert "refrigerator" not in rollout.answer.text


@pytest.mark.parametrize(
    ("text", "goal", "radius"),
    [
        ("go to the fridge", FRIDGE.position[:2], 2.5),
        ("go to the kitchen", (2.0, 2.0), 1.8),
        ("return to the dock", START[:2], 0.3),
    ],
)
def test_command_drives_to_its_destination(facing_piano, text, goal, radius):
    rollout = facing_piano.ask(text)
    assert (rollout.answer.text, rollout.actions[-1]) == ("arrived", Action.STOP)
    assert math.dist(rollout.poses[-1][:2], goal) < radius
    assert rollout.poses[-1].x < 4


def test_stop_does_not_move_and_a_cut_command_does_not_claim_arrival(facing_piano):
    stopped = facing_piano.ask("stop")
    assert (stopped.answer.text, stopped.actions) == ("stopped", [Action.STOP])
    assert facing_piano.ask("go to the fridge", 2).answer.text == UNKNOWN


@pytest.mark.parametrize(("text", "builds_map"), [("open the fridge", True), ("go home", False)])
def test_unsupported_commands_are_refused(text, builds_map):
    with pytest.raises(EqaError, match=r"cannot carry out|builds a map"):
        read_request(SIM_PROFILE, text, builds_map)
