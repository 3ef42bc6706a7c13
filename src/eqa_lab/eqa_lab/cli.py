"""The `eqa` command."""

import sys

import click

from eqa_core import EqaError
from eqa_lab.commands.answer import answer
from eqa_lab.commands.ask import ask
from eqa_lab.commands.bench import bench
from eqa_lab.commands.calibrate import calibrate
from eqa_lab.commands.compare import compare
from eqa_lab.commands.doctor import doctor
from eqa_lab.commands.evaluate import evaluate
from eqa_lab.commands.evaluate_map import evaluate_map
from eqa_lab.commands.house import house
from eqa_lab.commands.localization import localization
from eqa_lab.commands.map import export, map_recording
from eqa_lab.commands.paper import dataset, reproduce
from eqa_lab.commands.perception import perception
from eqa_lab.commands.score import score
from eqa_lab.commands.segment import segment
from eqa_lab.commands.train import train
from eqa_lab.commands.video import video
from eqa_lab.commands.web import web


@click.group(
    commands=[
        ask,
        web,
        answer,
        map_recording,
        export,
        segment,
        house,
        evaluate,
        evaluate_map,
        compare,
        calibrate,
        perception,
        localization,
        score,
        dataset,
        train,
        reproduce,
        video,
        bench,
        doctor,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
def eqa() -> None:
    """Ask a robot a question about a house: it locates the object with its camera, and answers."""


def main() -> None:
    try:
        eqa()
    except EqaError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except ModuleNotFoundError as error:
        click.echo(
            f"Error: {error.name} is not installed. Run `eqa doctor` for the remedy.", err=True
        )
        sys.exit(2)
