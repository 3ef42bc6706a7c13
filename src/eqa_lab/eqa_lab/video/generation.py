"""Generation of tours, and of questions about the objects visible in them."""

import random
import zlib
from collections.abc import Sequence
from functools import partial
from itertools import islice

import msgspec
import numpy as np

from eqa_core import EqaError
from eqa_core.camera import Camera
from eqa_lab.datasets.storage import build_stored_world
from eqa_lab.distributed import parallel_map
from eqa_lab.video.dataset_file import HouseTours, StoredQuestion, StoredTour
from eqa_lab.video.question_sampling import QuestionSampler
from eqa_sim_bridge.houses.sources import load_blueprint
from eqa_sim_bridge.question_generation import build_ground_truth_scene
from eqa_sim_bridge.tours import TourGenerator, compute_in_room_visibility
from eqa_sim_bridge.world import DEFAULT_WORLD_OPTIONS

QUESTIONS_PER_TOUR = 14
QUESTIONS_PER_JOB = 2000  # answers are balanced within each job
MAX_CONSECUTIVE_FAILURES = 200  # tours without a question, before the house is abandoned


def generate_tours(
    houses: Sequence[int | str],
    questions: int,
    seed: int = 0,
    per_tour: int = QUESTIONS_PER_TOUR,
    workers: int | None = None,
) -> list[HouseTours]:
    """Return houses with tours and up to `questions` questions, independently of `workers`."""
    houses = houses[: -(-questions // per_tour)]
    per_house, remainder = divmod(questions, len(houses))
    quotas = [(house, per_house + (index < remainder)) for index, house in enumerate(houses)]
    houses_per_job = max(QUESTIONS_PER_JOB // per_house, 1)
    jobs = [
        quotas[offset : offset + houses_per_job] for offset in range(0, len(quotas), houses_per_job)
    ]
    parts = parallel_map(partial(_run_job, seed, per_tour), jobs, workers, "job")
    # Under torchrun, results are returned as JSON values instead of structs.
    generated = [h for part in parts for h in msgspec.convert(part, list[HouseTours]) if h.tours]
    if not generated:
        raise EqaError("No tour is possible: --houses needs a house with two connected rooms.")
    return generated


def _run_job(seed: int, per_tour: int, quotas: Sequence[tuple[int | str, int]]) -> list[HouseTours]:
    sampler, houses = QuestionSampler(random.Random(f"{seed} {quotas[0][0]}")), []
    for source, remaining in quotas:
        blueprint = load_blueprint(source)
        world, tours, failure_count = build_stored_world(blueprint, DEFAULT_WORLD_OPTIONS), [], 0
        generator = TourGenerator(world)
        rng = np.random.default_rng([seed, zlib.crc32(blueprint.name.encode())])
        while remaining and failure_count < MAX_CONSECUTIVE_FAILURES:
            examples = []
            if tour := generator.sample_tour(rng):
                # A pan visits each pose twice; render it once.
                poses = np.unique(tour.compute_poses().round(6), axis=0)
                visible = compute_in_room_visibility(
                    world, poses, world.renderer.render(poses, Camera())
                )
                rooms = np.unique(world.get_room_indices(poses)).tolist()
                scene = build_ground_truth_scene(
                    world.house, np.flatnonzero(visible).tolist(), rooms
                )
                examples = [
                    StoredQuestion(*e)
                    for e in islice(sampler.sample_questions(scene), min(per_tour, remaining))
                ]
            if tour and examples:
                tours.append(StoredTour(*tour, examples))
            remaining, failure_count = (
                remaining - len(examples),
                0 if examples else failure_count + 1,
            )
        houses.append(HouseTours(blueprint, tours))
    return houses
