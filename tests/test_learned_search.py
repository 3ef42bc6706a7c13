"""The search's path estimator, view gains and recall attention, and their training."""

import math

import numpy as np
import pytest

from eqa_core.labels import ROOMS
from eqa_core.motion import Action, Pose
from eqa_lab.training import path_estimator as estimator_training
from eqa_lab.training import recall_attention as recall_training
from eqa_lab.training.floor_simulator import FloorSimulator
from eqa_lab.training.path_labels import PathExpert
from eqa_lab.training.stages import train_stages
from eqa_perception.mapping.grid import COARSE_CELL_METRES, FINE_CELL_METRES
from eqa_perception.mapping.semantic_map import SemanticMap
from eqa_sim_bridge.world import World
from pemr_nav.search.belief import (
    DIRECTION_COUNT,
    NO_VIEW_STEP,
    RAY_RANGES_METRES,
    TargetBelief,
    ViewHistory,
    compute_room_density,
)
from pemr_nav.search.config import SearchConfig
from pemr_nav.search.fragments import FragmentSelector, Neighbourhoods, load_fragment_scorer
from pemr_nav.search.map_features import compute_cell_fractions, list_windows
from pemr_nav.search.path_estimator import PathEstimator, load_path_estimator
from pemr_nav.search.view_gain import (
    compute_ray_gains,
    compute_route_gains,
    record_view,
    trace_poses,
)
from pemr_nav.search.viewpoints import UtilityConfig
from rooms import build_two_room_house, make_placement

CENTRE = Pose(50 * COARSE_CELL_METRES, 50 * COARSE_CELL_METRES, 0.0)
RAY_RADIUS_METRES = RAY_RANGES_METRES[-1] + COARSE_CELL_METRES / 2


def make_open_belief(fov_degrees=72):
    zeros = np.zeros((100, 100), np.float32)
    return TargetBelief(
        mass=zeros + np.float32(COARSE_CELL_METRES**2),
        path_mass=zeros,
        searched=zeros,
        unknown=zeros,
        opaque=zeros > 0,
        transmittance=zeros + 1,
        view_steps=np.full((100, 100, DIRECTION_COUNT), NO_VIEW_STEP, np.uint8),
        detection_probabilities=np.ones(len(RAY_RANGES_METRES)),
        horizontal_fov=math.radians(fov_degrees),
    )


def measure_route_gain(belief, pose, actions):
    array = np.array(actions, np.uint8)
    return compute_route_gains(belief, array, trace_poses(*pose, array, 0.25))[:, 0].sum()


def summarize_cells(semantic_map):
    return compute_cell_fractions(
        semantic_map.grid, semantic_map.occupancy.compute_obstacle_mask(), 1.0
    )


def map_rectangle(length, doorway=False):
    """Return the map of a bathroom of `length` x 3.2 m, and its corner's fine (row, column)."""
    semantic_map, row, column = SemanticMap(), 80, 80
    grid, width = semantic_map.grid, round(length / FINE_CELL_METRES)
    grid.expand_around(0, 0)
    grid.expand_around(length, 0)
    inside = np.s_[row + 1 : row + 40, column + 1 : column + width]
    outline = np.s_[row : row + 41, column : column + width + 1]
    grid["observation_state"][outline], grid["weight"][outline] = 2, 0.8
    grid["occupancy"][outline], grid["top_height"][outline] = 1, 1.1
    grid["occupancy"][inside] = -1
    if doorway:
        grid["occupancy"][row + 14 : row + 27, column + width] = -1
    fractions = summarize_cells(semantic_map)
    is_known = fractions.unknown < 0.5
    grid["wall_evidence"][fractions.occupied > 0] = 1
    grid["min_range"][is_known] = 2
    grid["room_types"][is_known, ROOMS.index("bathroom")] = 0.01
    return semantic_map, (row, column)


@pytest.mark.parametrize("fov_degrees", [36, 54, 72])
def test_gain_of_a_view_is_the_area_of_the_cameras_sector(fov_degrees):
    gain = measure_route_gain(make_open_belief(fov_degrees), CENTRE, [Action.LEFT])
    assert gain == pytest.approx(math.radians(fov_degrees) * RAY_RADIUS_METRES**2 / 2, rel=0.08)


def test_full_turn_counts_each_cell_once():
    belief, gains, angles = make_open_belief(), np.empty(40), np.arange(40) * math.tau / 40
    belief.detection_probabilities[20:] = 0  # beyond 5.5 m, rays miss some cells
    compute_ray_gains(
        belief, *CENTRE[:2], np.cos(angles), np.sin(angles), np.zeros(40, int), 0.0, gains
    )
    disc_area = math.pi * (20.5 * COARSE_CELL_METRES) ** 2
    assert gains.sum() == pytest.approx(disc_area, rel=0.01)
    assert measure_route_gain(belief, CENTRE, [Action.LEFT] * 80) == pytest.approx(
        disc_area, rel=0.05
    )


def test_recorded_view_has_no_gain_but_the_opposite_direction_has():
    belief, grid = make_open_belief(), SemanticMap().grid
    grid.layers["visibility"] = np.ones((100, 100), np.float32)
    actions = [Action.LEFT, Action.RIGHT]
    opposite = Pose(CENTRE.x + 6, CENTRE.y, math.pi)
    before = measure_route_gain(belief, opposite, actions)
    record_view(grid, belief, CENTRE)
    assert measure_route_gain(belief, CENTRE, actions) < 0.02 * before
    assert measure_route_gain(belief, opposite, actions) == pytest.approx(before)


def test_view_history_follows_the_grid_as_it_grows():
    grid, history, point = SemanticMap().grid, ViewHistory(), np.array([[1.0, 2.0]])
    grid.expand_around(0, 0)
    history.get_steps(grid)[grid.to_cell_indices(point)] = 3
    grid.expand_around(-6, -9)
    steps = history.get_steps(grid)
    assert (steps[grid.to_cell_indices(point)] == 3).all()
    assert (steps != NO_VIEW_STEP).sum() == DIRECTION_COUNT


def test_windows_of_a_large_map_are_stitched_in_position():
    semantic_map, _ = map_rectangle(45.0)
    fractions = summarize_cells(semantic_map)
    estimator = PathEstimator(lambda features, _: features[:, :4])
    known = estimator.estimate_paths(semantic_map.grid, fractions, np.ones(len(ROOMS))).objects
    assert len(list_windows(fractions)) == 3
    assert known.sum() == pytest.approx((1 - fractions.unknown).sum())
    assert known[fractions.unknown == 0].min() > 0


def test_shipped_estimator_predicts_paths_through_a_doorway_and_not_a_wall():
    estimator, totals = load_path_estimator(None, "cpu"), []
    for doorway in (True, False):
        semantic_map, (row, column) = map_rectangle(4.0, doorway)
        density, fractions = compute_room_density(["kitchen"]), summarize_cells(semantic_map)
        estimate = estimator.estimate_paths(semantic_map.grid, fractions, density)
        beyond = np.s_[(row + 12) // 3 : (row + 30) // 3, (column + 54) // 3 : (column + 63) // 3]
        totals.append(estimate.paths[beyond].sum())
    assert totals[0] > 3 * totals[1]
    inside = np.s_[(row + 9) // 3 : (row + 30) // 3, (column + 9) // 3 : (column + 42) // 3]
    assert estimate.density[inside].mean() < 0.5 * estimate.density[beyond].mean()


def test_recall_attention_continues_the_earlier_of_two_equal_fragments():
    belief, config = make_open_belief(), UtilityConfig(8.0, 0.8)
    neighbourhoods, scorer = Neighbourhoods.from_belief(belief, 0), load_fragment_scorer(None)
    for action in (Action.LEFT, Action.RIGHT):
        selector = FragmentSelector(scorer, 0.25)
        selector.remember_plan(CENTRE, [action] * 16, 0)
        candidates = [[Action.LEFT] * 10, [Action.RIGHT] * 10]
        plan = selector.select_plan(
            [], candidates, belief, neighbourhoods, config, CENTRE, (0.0, 0.0), 6
        )
        assert plan.actions == [action] * 10


def test_path_labels_carry_the_unseen_rooms_mass_through_its_doorway():
    piano = make_placement("piano", 7.55, 0.8, (0.62, 1.45, 1.2), "green", room=1)
    world, semantic_map = World(build_two_room_house(piano)), SemanticMap()
    raster = FloorSimulator(world, semantic_map.grid, np.random.default_rng(1)).raster
    semantic_map.grid["observation_state"][raster.rooms == 0] = 2
    fractions = summarize_cells(semantic_map)
    labels = PathExpert(raster).make_labels(fractions, list_windows(fractions)[0])
    paths, area = labels[: len(ROOMS)], world.house.rooms[1].area
    assert np.flatnonzero(paths.any(axis=(1, 2))) == ROOMS.index(world.house.rooms[1].kind)
    assert labels[len(ROOMS)].sum() * (2 * COARSE_CELL_METRES) ** 2 == pytest.approx(area, rel=0.01)
    # Each feature cell along the 2 to 5 m from the doorway carries the whole mass.
    assert 2 < paths.sum() / area * 2 * COARSE_CELL_METRES < 5


def test_discounted_costs_match_a_direct_sum():
    actions, undetected = np.array([0, 1, 2, 0]), np.array([1.0, 0.8, 0.5, 0.3])
    horizon, forward_cost = recall_training.HORIZON_ACTIONS, recall_training.FORWARD_COST
    costs = undetected * [forward_cost, 1, 1, forward_cost] / horizon
    expected = [costs[n:] @ (1 - 1 / horizon) ** np.arange(4 - n) for n in range(4)]
    assert recall_training.compute_discounted_costs(actions, undetected) == pytest.approx(expected)


def test_training_stages_resume_and_write_usable_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(estimator_training, "REPLAY_CAPACITY", 100)
    monkeypatch.setattr(estimator_training, "LATE_EXPERT_PROBABILITY", 0)
    monkeypatch.setattr(recall_training, "BATCH_SIZE", 8)
    for steps in (1, 2):
        train_stages(tmp_path, ["path_estimator"], steps, 0, "cpu")
    train_stages(tmp_path, ["recall_attention"], 2, 0, "cpu")
    assert len((tmp_path / "progress/path_estimator.csv").read_text().splitlines()) == 3
    config = SearchConfig().load_networks(tmp_path, "cpu")
    semantic_map, _ = map_rectangle(4.0)
    estimate = config.path_estimator.estimate_paths(
        semantic_map.grid, summarize_cells(semantic_map), np.ones(len(ROOMS))
    )
    assert np.isfinite(estimate).all()
    assert estimate.density.max() == pytest.approx(1)
