import gzip
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from eqa_core import EqaError
from eqa_core.motion import Action
from eqa_lab.datasets.dataset_file import read_dataset, write_dataset
from eqa_lab.datasets.generation import generate_dataset
from eqa_lab.evaluation.config import EvaluationConfig
from eqa_lab.paper.reproduce import copy_weights
from eqa_sim_bridge.world import DEFAULT_WORLD_OPTIONS, WorldOptions

HOUSE_SEED = 1_000_003
CONFIG = EvaluationConfig([HOUSE_SEED], "30", 5)


def sample_episodes(count=5, **changes):
    return list(replace(CONFIG, **changes).load_episodes(HOUSE_SEED, count))


def get_episode_fields(episode):
    distances = episode.goal.get_distances(np.array(episode.trail)).tolist()
    keys = (
        "question",
        "truth",
        "target",
        "expert_actions",
        "trail",
        "final_pixel_count",
        "route_prefix",
    )
    return [getattr(episode, key) for key in keys], distances


@pytest.fixture(scope="module")
def default_episodes():
    return sample_episodes()


@pytest.fixture(scope="module")
def dataset_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "set.json.gz"
    write_dataset(path, "v1-", generate_dataset(CONFIG, ["10", "30"]))
    return path


def test_reversed_variant_keeps_the_start_position_and_reaches_the_goal(default_episodes):
    both = sample_episodes(2, variant="v1-both")
    assert [e.start for e in both[::2]] == [e.start for e in default_episodes[:2]]
    assert [e.start for e in both[1::2]] == [e.start for e in sample_episodes(2, variant="v1-r")]
    for original, reversed_episode in zip(both[::2], both[1::2], strict=True):
        assert reversed_episode.start[:2] == original.start[:2]
        assert math.cos(reversed_episode.start.yaw - original.start.yaw) == pytest.approx(-1)
        assert reversed_episode.goal.get_distances(np.array(reversed_episode.trail[-1])) < 0.05


def test_v1_plus_is_a_superset_of_v1_minus(default_episodes):
    extended = sample_episodes(variant="v1+")
    assert [e.start for e in extended[:-1]] == [e.start for e in default_episodes]


def test_v1_ends_near_the_target_regardless_of_visibility(default_episodes):
    v1_episodes = sample_episodes(12, variant="v1")
    for episode in v1_episodes:
        low, high = episode.world.house.instances[episode.target].box[:, :2]
        end = np.array(episode.trail[-1][:2])
        assert np.linalg.norm(end - end.clip(low, high)) <= episode.goal.region.max_distance
    assert (
        min(e.final_pixel_count for e in v1_episodes)
        < 40
        <= min(e.final_pixel_count for e in default_episodes)
    )


def test_half_metre_step_expert_routes_are_collision_free():
    for episode in sample_episodes(2, worlds=WorldOptions(step=0.5)):
        steps = np.linalg.norm(np.diff(np.array(episode.trail)[:, :2], axis=0), axis=1)
        assert steps == pytest.approx(
            [0.5 * (action == Action.FORWARD) for action in episode.expert_actions[:-1]]
        )


def test_dataset_reproduces_episodes_and_frames_without_the_generator(
    dataset_path, default_episodes, monkeypatch
):
    monkeypatch.setattr("eqa_sim_bridge.houses.sources.generate_plan", None)
    (house,) = read_dataset(dataset_path).houses
    loaded = list(house.load_episodes(DEFAULT_WORLD_OPTIONS, "30"))
    assert [get_episode_fields(e) for e in loaded] == [
        get_episode_fields(e) for e in default_episodes
    ]
    actual, expected = (
        e.world.viewer.render(e.trail, e.world.camera).rgb for e in (loaded[0], default_episodes[0])
    )
    assert np.array_equal(actual, expected)
    assert dataset_path.stat().st_size < 15_000


def test_format_1_dataset_reproduces_its_episode():
    (house,) = read_dataset(Path(__file__).parent / "data/dataset_1.json.gz").houses
    (episode,) = house.load_episodes(DEFAULT_WORLD_OPTIONS)
    world, end = episode.world, episode.trail[-1]
    assert episode.goal.get_distances(np.array(end)) < 0.05
    pixels = world.renderer.count_pixels([end], world.camera, episode.target)[0]
    assert pixels == pytest.approx(episode.final_pixel_count, rel=0.05)


def test_eval_on_a_dataset_matches_direct_evaluation(eqa, tmp_path):
    path, shared = tmp_path / "r.json.gz", ["--houses", HOUSE_SEED, "--episodes", 2, "--start", 10]
    shared += ["--variant", "V1\N{MINUS SIGN}R"]
    assert json.loads(eqa("dataset", path, *shared, "--json")[1])["episodes"] == {"10": 2}
    direct, from_file = (
        json.loads(eqa("eval", *arguments, "--json")[1]) | {"actions_per_second": 0}
        for arguments in (shared, ["--dataset", path, "--start", 10])
    )
    assert direct == from_file
    assert "Use --start 10" in eqa("eval", "--dataset", path)[2]
    assert "--variant cannot be combined" in eqa("eval", "--dataset", path, "--variant", "v1")[2]


def test_read_dataset_accepts_reformatted_json(dataset_path, tmp_path):
    path = tmp_path / "edited.json"
    text = json.dumps(
        json.loads(gzip.decompress(dataset_path.read_bytes())), indent=2, sort_keys=True
    )
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_dataset(path) == read_dataset(dataset_path)


@pytest.mark.parametrize(
    ("corrupt", "reason"),
    [
        (lambda file, house: file.update(version=2), "format 2"),
        (lambda file, house: file.update(houses=[]), "houses"),
        (lambda file, house: house["episodes"][0].update(pose=[900, 0, 0]), "in collision"),
        (lambda file, house: house["episodes"][0].update(target=10**6), "is invalid"),
        (lambda file, house: house["episodes"][0].update(expert="FXS"), "expert"),
        (lambda file, house: house["episodes"][0]["goal"].update(rows=["0"]), "unreachable"),
        (lambda file, house: house["blueprint"]["placements"][0].update(label="cat"), "'cat'"),
        (lambda file, house: house["blueprint"]["placements"][0].update(yaw=math.nan), "range"),
        (lambda file, house: house["blueprint"]["plan"].update(wall_height=1e9), "60 m"),
    ],
)
def test_invalid_dataset_error_names_the_cause(dataset_path, tmp_path, corrupt, reason):
    file, path = json.loads(gzip.decompress(dataset_path.read_bytes())), tmp_path / "bad.json"
    corrupt(file, file["houses"][0])
    path.write_text(json.dumps(file))
    with pytest.raises(EqaError, match=reason):
        list(read_dataset(path).houses[0].load_episodes(DEFAULT_WORLD_OPTIONS))


def test_read_dataset_rejects_truncated_and_oversized_files(dataset_path, tmp_path, monkeypatch):
    monkeypatch.setattr("eqa_lab.datasets.storage.MAX_MEGABYTES", 1)
    for content in (dataset_path.read_bytes()[:-30], gzip.compress(bytes(2_000_000))):
        (tmp_path / "bad.gz").write_bytes(content)
        with pytest.raises(EqaError, match="truncated, or decompresses to more than 1 MB"):
            read_dataset(tmp_path / "bad.gz")


@pytest.mark.parametrize(
    ("stage", "command"),
    [
        ("lstm", ("dataset", "--episodes", 1, "--start", 10)),
        ("video-lstm", ("video", "dataset", "--questions", 1)),
    ],
)
def test_training_refuses_test_houses(eqa, tmp_path, stage, command):
    copy_weights(tmp_path, None, [])
    path = tmp_path / "test.json"
    assert eqa(*command, path, "--workers", 1)[0] == 0
    status, _, stderr = eqa("train", stage, "--dataset", path, "--out", tmp_path)
    assert status == 2 and "test house(s), such as 2000000" in stderr
    assert not (tmp_path / f"{stage}.safetensors").exists()
