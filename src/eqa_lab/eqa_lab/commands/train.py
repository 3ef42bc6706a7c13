"""`eqa train`."""

from collections.abc import Sequence
from pathlib import Path

import click

from eqa_lab.commands import options


@click.command(cls=options.MultiPathCommand)
@click.argument("stages", nargs=-1)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path("runs/main"),
    help="Output directory. Its progress is resumed; other weights are not overwritten.",
)
@click.option(
    "--steps",
    type=click.IntRange(1),
    help="Training steps per stage. [default: as the shipped weights]",
)
@click.option(
    "--from",
    "origin",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Initialize each network from this directory's weights.",
)
@click.option(
    "--dataset",
    type=click.Path(exists=True, path_type=Path),
    help="Clone from this file of `eqa dataset`. For video-NAME: a file of `eqa video dataset`, "
    "or a directory in VideoNavQA's layout.",
)
@click.option(
    "--preset",
    type=click.Choice(["small", "paper", "pooled"], case_sensitive=False),
    default="small",
    help="The widths of video-NAME. The paper's need a GPU. pooled is small, with labels pooled "
    "over each cell instead of one object per cell.",
)
@options.simulator
@options.furniture
@click.option(
    "--textures",
    metavar="DIRECTORY",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Tileable images for the floors, walls and furniture of randomised houses.",
)
@options.backbone
@options.seed
@options.device
@options.as_json
def train(
    stages: Sequence[str],
    out: Path,
    steps: int | None,
    origin: Path | None,
    dataset: Path | None,
    preset: str,
    simulator: str,
    furniture: tuple[Path, ...],
    textures: Path | None,
    backbone: str,
    seed: int,
    device: str,
    as_json: bool,
) -> None:
    """Train STAGES, or all that are shipped.

    \b
    Perception: census, object_encoder, path_encoder, answerer, pretrained_heads.
    For the map: scene_encoder, map_reader, pretrained_encoder, pretrained_map_reader.
    For the search: path_estimator, recall_attention.
    Cloned: lstm, lstm-fpe, pacman, pacman-fpe, pemr-a, pemr-b, pemr-b-tuned,
      pemr-b-k1, pemr-b-k2, pemr-b-k8, pemr-dagger.
    Fine-tuned: any of those with -pg or -ppo; and pemr, from pemr-dagger.
    VideoNavQA: video-NAME, for each model in `eqa video eval -h`; or video, for all ten.
    """
    from eqa_lab.distributed import get_rank, join_process_group
    from eqa_lab.training.stages import train_stages
    from eqa_sim_bridge.world import WorldOptions

    world_options = WorldOptions(simulator, furniture, textures=textures)
    stages = [stage.lower() for stage in stages]
    with join_process_group(device) as device:
        train_stages(
            out, stages, steps, seed, device, origin, world_options, backbone, dataset, preset
        )
        if get_rank() == 0:
            options.print_result(
                {"weights": str(out)}, [f"Done. Use these with --weights {out}"], as_json
            )
