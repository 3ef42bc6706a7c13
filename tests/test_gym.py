import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import SyncVectorEnv

from eqa_core import EqaError
from eqa_core.labels import ANSWERS
from eqa_core.motion import Action
from eqa_sim_bridge.gym import STEP_COST, SUCCESS_REWARD, EqaVectorEnv
from eqa_sim_bridge.world import WorldOptions

NAVIGATION_ID = "eqa_sim_bridge.gym:EqaNavigation-v0"
ANSWERING_ID = "eqa_sim_bridge.gym:Eqa-v0"
HOUSES = [1_000_000, 1_000_001]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("environment_id", [NAVIGATION_ID, ANSWERING_ID])
def test_environment_passes_gymnasium_checker(environment_id):
    env = gymnasium.make(
        environment_id, houses=HOUSES, depth=True, pose=True, render_mode="rgb_array"
    )
    check_env(env.unwrapped)
    assert env.unwrapped.render().shape == (96, 128, 3)


@pytest.mark.parametrize("environment_id", [NAVIGATION_ID, ANSWERING_ID])
def test_expert_return_is_progress_plus_success_reward(environment_id):
    env = gymnasium.make(environment_id, houses=HOUSES, privileged=True)
    _, info = env.reset(seed=0)
    distance, rewards, terminated = info["distance"], [], False
    while not terminated:
        action = info["expert_action"]
        _, reward, terminated, truncated, info = env.step(action)
        rewards.append(reward)
        assert not truncated
    progress = distance - info["distance"]
    assert sum(rewards) == pytest.approx(progress + SUCCESS_REWARD - STEP_COST * (len(rewards) - 1))
    assert environment_id == NAVIGATION_ID or ANSWERS[action - Action.STOP] == info["truth"]
    with pytest.raises(ResetNeeded):
        env.step(0)


def test_turning_is_penalised_until_truncation_and_info_omits_ground_truth():
    env = gymnasium.make(NAVIGATION_ID, houses=HOUSES)
    env.reset(seed=0)
    steps = [env.step(Action.LEFT) for _ in range(100)]
    assert [step[3] for step in steps] == [False] * 99 + [True]
    assert max(step[1] for step in steps) < 0
    assert steps[-1][4].keys() == {"question", "success", "spl", "habitat_spl"}
    assert not steps[-1][4]["success"]


def test_vector_environment_of_size_one_matches_single_environment():
    single, vector = gymnasium.make(NAVIGATION_ID), gymnasium.make_vec(NAVIGATION_ID, 1)
    assert isinstance(vector, EqaVectorEnv)
    single.reset(seed=3), vector.reset(seed=3)
    for action in np.random.default_rng(0).integers(3, size=30):
        single_result, vector_result = single.step(action), vector.step([action])
        assert np.array_equal(single_result[0]["rgb"], vector_result[0]["rgb"][0])
        assert single_result[1] == vector_result[1][0]


def test_vector_environment_autoresets_on_step_after_termination():
    envs = gymnasium.make_vec(NAVIGATION_ID, 3, houses=HOUSES, width=40, height=30)
    first, _ = envs.reset(seed=0)
    stopped, _, terminated, _, _ = envs.step([Action.STOP, Action.LEFT, Action.LEFT])
    assert terminated.tolist() == [True, False, False]
    assert np.array_equal(first["rgb"][0], stopped["rgb"][0])
    restarted, rewards, terminated, _, _ = envs.step([Action.STOP, Action.RIGHT, Action.RIGHT])
    assert (rewards[0], terminated.any(), restarted in envs.observation_space) == (0, False, True)
    same = [np.array_equal(a, b) for a, b in zip(first["rgb"], restarted["rgb"], strict=True)]
    assert same == [False, True, True]


def test_vector_environment_shares_houses_and_is_reproducible(monkeypatch):
    loaded_houses, load_world = [], WorldOptions.load_world

    def record_load(options, house):
        loaded_houses.append(house)
        return load_world(options, house)

    monkeypatch.setattr(WorldOptions, "load_world", record_load)
    envs = gymnasium.make_vec(NAVIGATION_ID, 4, houses=HOUSES, episodes_per_house=2)
    assert isinstance(envs, SyncVectorEnv)
    first, _ = envs.reset(seed=0)
    assert len(loaded_houses) == 2
    assert len({image.tobytes() for image in first["rgb"]}) == 4
    envs.step([Action.LEFT] * 4)
    assert np.array_equal(envs.reset(seed=0)[0]["rgb"], first["rgb"])


def test_invalid_batch_moves_no_robot():
    envs = gymnasium.make_vec(NAVIGATION_ID, 2, houses=HOUSES, render_mode="rgb_array")
    with pytest.raises(ResetNeeded):
        envs.step([0, 0])
    first, _ = envs.reset(seed=0)
    with pytest.raises(EqaError, match="Expected 2 action"):
        envs.step([Action.LEFT, 4])
    assert np.array_equal(envs.render(), first["rgb"])


def test_environment_rejects_invalid_houses_and_actions():
    with pytest.raises(EqaError, match="must be a list"):
        gymnasium.make(NAVIGATION_ID, houses="home.sh3d")
    envs = gymnasium.make_vec(NAVIGATION_ID, 2, houses=HOUSES)
    envs.reset(seed=0)
    for actions in ([0], [0, 4], [0.5, 1]):
        with pytest.raises(EqaError, match="Expected 2 action"):
            envs.step(actions)
