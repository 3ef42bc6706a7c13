"""Drift, loop closure and registration, from exact laser scans of polygons without right angles."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from eqa_core import EqaError
from eqa_core.laser_scan import ScanPoints
from eqa_core.motion import ORIGIN, Pose
from eqa_perception.mapping.localization.map_matching import MapMatcher
from eqa_perception.mapping.localization.pose_graph import PoseGraph
from eqa_perception.mapping.localization.range_scan import extract_range_scan
from eqa_perception.mapping.localization.relocalization import MIN_SCORE
from eqa_perception.mapping.localization.scan_tracker import ScanTracker
from eqa_perception.mapping.localization.storage import (
    from_localization_arrays,
    to_localization_arrays,
)
from eqa_perception.mapping.localization.surfel_map import SurfelMap
from eqa_perception.mapping.object_map import CENTRE, PRECISION, ROW_LENGTH, VIEW_KEYFRAME, WEIGHT
from eqa_perception.mapping.semantic_map import SemanticMap

# Polygons are arrays of complex vertices.
ROOM = [np.array([0, 5 + 0.7j, 6.5 + 3j, 3 + 5.2j, 2 + 3.5j, -0.8 + 3j])]
RING_RADIUS_METRES = 8
BEAMS = np.exp(1j * np.radians(np.arange(0, 360, 2)))


def cast_scan(polygons, pose, max_range=5.0):
    starts = np.concatenate(polygons) - complex(*pose[:2])
    edges = np.concatenate([np.roll(polygon, -1) - polygon for polygon in polygons])
    rays = BEAMS[:, None] * np.exp(1j * pose.yaw)
    determinants = (rays.conj() * edges).imag + 1e-12
    ranges, fractions = ((starts.conj() * part).imag / determinants for part in (edges, rays))
    ranges = np.where((ranges > 0) & (fractions >= 0) & (fractions <= 1), ranges, np.inf).min(1)
    points = BEAMS[ranges < max_range] * ranges[ranges < max_range]
    laser = ScanPoints(np.zeros(3), np.column_stack([points.real, points.imag, 0 * points.real]))
    return extract_range_scan(SimpleNamespace(measured_depth=None), laser, ORIGIN)


def map_polygons(polygons, poses, frame=ORIGIN):
    surfel_map = SurfelMap()
    for pose in poses:
        surfel_map.integrate_scan(cast_scan(polygons, pose), frame.relative_pose_to(pose), 0)
    return surfel_map


@pytest.fixture(scope="module")
def room_map():
    return map_polygons(ROOM, [Pose(1, 1, 0), Pose(4, 2.5, 1), Pose(3, 3.5, 2)])


@pytest.mark.parametrize("pose", [Pose(1.5, 2.0, 2.9), Pose(4.5, 2.0, -0.83)])
def test_matcher_finds_the_pose_on_a_stored_map(room_map, pose):
    reference, _ = from_localization_arrays(to_localization_arrays(room_map, None))
    best, second, *_ = MapMatcher(
        reference, map_polygons(ROOM, [pose], pose), ORIGIN
    ).find_matches()
    assert best.pose == pytest.approx(pose, abs=0.02)
    assert best.score > MIN_SCORE > second.score


def test_matcher_gives_a_mirrored_room_no_good_match(room_map):
    pose = Pose(3, -2, 0)
    local = map_polygons([ROOM[0].conj()], [pose], pose)
    assert MapMatcher(room_map, local, ORIGIN).find_matches()[0].score < MIN_SCORE


def test_scan_matching_bounds_the_drift_of_biased_odometry():
    tracker, truth = ScanTracker(), Pose(2.8, 0.9, 0)
    pose = odometry = truth
    tracker.integrate_scan(cast_scan(ROOM, truth), pose)
    for _ in range(100):
        truth, reported = truth.compose(Pose(0.3, 0, 0.3)), Pose(0.315, 0, 0.315)
        scan, odometry = cast_scan(ROOM, truth), odometry.compose(reported)
        pose = tracker.track_scan(scan, pose, pose.compose(reported))
        tracker.integrate_scan(scan, pose)
        assert tracker.close_loop() is None
    assert abs(truth.relative_pose_to(odometry).yaw) > 1
    assert truth.relative_pose_to(pose) == pytest.approx((0, 0, 0), abs=0.03)


def test_loop_closure_moves_the_robot_the_route_and_the_objects():
    """Away from the pillars at its start, the robot has only its biased odometry."""
    rng, corners = np.random.default_rng(0), np.exp(1j * np.array([0.2, 2.4, 4.1]))
    centres = [-2 + 2j, -2.2 - 1.8j, 0.3 - 2.2j, 2.2 + 2.1j, 2.6 - 1.7j, 0.2 + 2.3j]
    pillars = [centre + corners * np.exp(6j * rng.random()) for centre in centres]
    tracker, semantic_map, truths = ScanTracker(), SemanticMap(), []
    pose = truth = ORIGIN
    step = Pose(0.4, 0, 0.4 / RING_RADIUS_METRES)
    while not tracker.loop_count and len(truths) < 140:
        scan, truths = cast_scan(pillars, truth), [*truths, truth]
        if len(truths) > 1:
            pose = tracker.track_scan(scan, pose, pose.compose(step._replace(yaw=1.02 * step.yaw)))
        tracker.integrate_scan(scan, pose)
        semantic_map.grid.expand_around(pose.x, pose.y)
        semantic_map.poses.append(pose)
        deformation, truth = tracker.close_loop(), truth.compose(step)
    assert deformation
    # An object and an obstacle, mapped where the robot was at keyframe 100.
    drifted, grid = semantic_map.poses[100], semantic_map.grid
    rows, views = (
        np.zeros((1, ROW_LENGTH)),
        np.ones((1, *semantic_map.objects.best_views.shape[1:])),
    )
    rows[0, [WEIGHT, PRECISION, CENTRE, CENTRE + 1]] = 1, 1, drifted.x, drifted.y
    views[..., VIEW_KEYFRAME] = 100
    semantic_map.objects.restore_tables(rows, views, np.zeros((1, 4)))
    grid["wall_evidence"][
        np.linalg.norm(grid.compute_cell_centres() - drifted[:2], axis=-1) < 0.4
    ] = 1
    deformation.deform_semantic_map(semantic_map)

    assert math.dist(pose[:2], truths[-1][:2]) > 0.7 < math.dist(drifted[:2], truths[100][:2])
    assert math.dist(deformation.deform_latest_pose(pose)[:2], truths[-1][:2]) < 0.1
    assert np.abs(np.subtract(semantic_map.poses, truths)[:, :2]).max() < 0.3
    obstacle = grid.compute_cell_centres()[grid["wall_evidence"] > 0].mean(axis=0)
    for position in (semantic_map.objects.centres[0, :2], obstacle):
        assert math.dist(position, truths[100][:2]) < 0.35


def test_pose_graph_spreads_an_error_evenly_over_equal_edges():
    graph = PoseGraph()
    for node in range(4):
        graph.poses.append(pose := Pose(node + 1.0, 0, 0))
        graph.add_edge(node, pose, 0.1, 0.01)
    graph.add_edge(0, Pose(3.5, 0, 0), 0.1, 0.01)
    graph.optimize_poses()
    assert np.array(graph.poses) == pytest.approx(np.outer(range(5), (0.9, 0, 0)))


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("surfels", lambda array: array[:, :3], "unexpected shape"),
        ("surfels", lambda array: array + 9, "out of range"),
        ("origin", lambda array: array * np.nan, "NaN"),
        ("free_bands", lambda array: array[1:], "shape"),
        ("external_origin", lambda _: None, "lacks"),
    ],
)
def test_damaged_localization_arrays_are_rejected(room_map, name, edit, message):
    arrays = to_localization_arrays(room_map, None)
    with pytest.raises(EqaError, match=message):
        from_localization_arrays(arrays | {name: edit(arrays[name])})
