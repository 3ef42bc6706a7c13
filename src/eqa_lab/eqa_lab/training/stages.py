"""The training stages, in dependency order."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from tqdm import trange

from eqa_core import EqaError
from eqa_core.answer_prior import FILE_NAME, AnswerPrior
from eqa_core.profile import Profile
from eqa_lab import distributed
from eqa_lab.training.answerer import create_answerer_task
from eqa_lab.training.cloning import create_cloning_task
from eqa_lab.training.dagger import create_dagger_task
from eqa_lab.training.loop import TrainingConfig, TrainingTask, train_network
from eqa_lab.training.object_classifier import CLASSIFIER_PROFILES, create_object_classifier_task
from eqa_lab.training.object_encoder import create_object_encoder_task
from eqa_lab.training.output_checks import check_network_outputs, check_output_directory
from eqa_lab.training.path_encoder import create_path_encoder_task
from eqa_lab.training.path_estimator import create_path_estimator_task
from eqa_lab.training.pretrained_encoder import create_pretrained_encoder_task
from eqa_lab.training.pretrained_heads import create_pretrained_heads_task
from eqa_lab.training.recall_attention import create_recall_attention_task
from eqa_lab.training.reinforcement import create_reinforcement_task
from eqa_lab.training.scene_encoder import create_scene_encoder_task
from eqa_lab.training.video_baselines import create_video_task
from eqa_lab.video.baselines.config import BASELINE_MODELS as VIDEO_MODELS
from eqa_perception.devices import select_device
from eqa_sim_bridge.houses.sources import generate_house
from eqa_sim_bridge.question_generation import list_qa_pairs
from eqa_sim_bridge.world import DEFAULT_WORLD_OPTIONS, WorldOptions
from pemr_nav.policies.config import (
    CLONED_POLICIES,
    DAGGER_POLICY,
    DEFAULT_POLICY,
    FINE_TUNED_POLICIES,
    POLICIES,
    SHIPPED_POLICIES,
)

VIDEO_STAGES = [f"video-{name}" for name in VIDEO_MODELS]
TASK_FACTORIES: dict[str, Callable[[TrainingConfig], TrainingTask]] = {
    "object_encoder": create_object_encoder_task,
    "scene_encoder": create_scene_encoder_task,
    **{name: partial(create_object_classifier_task, name) for name in CLASSIFIER_PROFILES},
    "path_estimator": create_path_estimator_task,
    "recall_attention": create_recall_attention_task,
    "path_encoder": create_path_encoder_task,
    "answerer": create_answerer_task,
    "pretrained_heads": create_pretrained_heads_task,
    "pretrained_encoder": create_pretrained_encoder_task,
    DAGGER_POLICY: create_dagger_task,
    **{name: partial(create_cloning_task, name) for name in CLONED_POLICIES},
    **{name: partial(create_reinforcement_task, name) for name in FINE_TUNED_POLICIES},
    **{f"video-{name}": partial(create_video_task, name) for name in VIDEO_MODELS},
}
# Approximately the total steps of the shipped weights. For `census`, the number of houses.
DEFAULT_STEPS = {
    "census": 2000,
    "object_encoder": 18_000,
    "scene_encoder": 10_000,
    "map_reader": 5200,
    "path_estimator": 1000,
    "recall_attention": 400,
    "path_encoder": 4700,
    "answerer": 4200,
    "pretrained_heads": 3900,
    "pretrained_encoder": 1100,
    "pretrained_map_reader": 5200,
    DAGGER_POLICY: 10_500,
    **dict.fromkeys(CLONED_POLICIES, 1000),
    **dict.fromkeys(FINE_TUNED_POLICIES, 150),
    DEFAULT_POLICY: 4000,
    **dict.fromkeys(VIDEO_STAGES, 1500),
}
SHIPPED_VIDEO_STAGES = ("video-lstm", "video-multi-hop", "video-mac")
DEFAULT_STAGES = [
    stage
    for stage in DEFAULT_STEPS
    if stage not in (*POLICIES, *VIDEO_STAGES, "pretrained_map_reader")
    or stage in (DAGGER_POLICY, *SHIPPED_POLICIES, *SHIPPED_VIDEO_STAGES)
]


def train_stages(
    output_directory: Path,
    stages: Sequence[str],
    steps: int | None,
    seed: int,
    device: str,
    initial_weights: Path | None = None,
    world_options: WorldOptions = DEFAULT_WORLD_OPTIONS,
    backbone: str = Profile.backbone,
    dataset: Path | None = None,
    preset: str = "small",
) -> None:
    """Train `stages` (empty: DEFAULT_STAGES) into `output_directory`, resuming its progress.

    Raises EqaError before any work if finished weights would be replaced or invalidated. An
    existing census.json is kept.
    """
    check_output_directory(output_directory)
    stages = [name for stage in stages for name in (VIDEO_STAGES if stage == "video" else [stage])]
    if unknown := set(stages) - set(DEFAULT_STEPS):
        raise EqaError(f"Unknown stage {min(unknown)!r}. `eqa train -h` lists them.")
    requested = {*(stages or DEFAULT_STAGES)}
    if dataset and not (requested <= {*CLONED_POLICIES} or requested <= {*VIDEO_STAGES}):
        raise EqaError(
            f"--dataset {dataset} applies only to video-NAME stages, or only to cloned policies: "
            f"{', '.join(CLONED_POLICIES)}."
        )
    steps_by_stage = {
        stage: steps or default for stage, default in DEFAULT_STEPS.items() if stage in requested
    }
    torch_device = select_device(device)
    steps_by_network = {name: n for name, n in steps_by_stage.items() if name in TASK_FACTORIES}
    check_network_outputs(output_directory, steps_by_network, TASK_FACTORIES, initial_weights)
    distributed.barrier()  # every rank checks before rank 0 writes
    for stage, stage_steps in steps_by_stage.items():
        config = TrainingConfig(
            output_directory,
            stage_steps,
            seed,
            torch_device,
            initial_weights,
            world_options,
            backbone,
            dataset,
            preset,
        )
        if stage in TASK_FACTORIES:
            train_network(TASK_FACTORIES[stage], config)
        elif distributed.get_rank() == 0 and not (output_directory / FILE_NAME).exists():
            compute_answer_prior(config.steps).save(output_directory)
        distributed.barrier()


def compute_answer_prior(house_count: int) -> AnswerPrior:
    """Return the answer counts of the houses with seeds below `house_count`."""
    prior = AnswerPrior()
    for seed in trange(house_count, desc="census", mininterval=2):
        for qa_pair in list_qa_pairs(generate_house(seed)):
            prior.add_answer(qa_pair.question, qa_pair.answer)
    return prior
