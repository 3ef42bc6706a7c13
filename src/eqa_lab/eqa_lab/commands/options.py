"""Options and output that the subcommands share."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from eqa_core import EqaError
from eqa_core.episode import (
    DATASET_VARIANTS,
    DEFAULT_NAVIGATOR,
    DEFAULT_VARIANT,
    SIMULATORS,
    START_MODES,
    STEP_LENGTHS_METRES,
    TEST_SEEDS,
)
from eqa_core.hardware_names import ROBOT_PRESETS, SCENARIOS, SENSOR_MODES
from eqa_core.profile import AUTO_PROFILE, PROFILES, Profile, select_simulation_profile

if TYPE_CHECKING:
    from eqa_lab.datasets.dataset_file import StoredHouse

SEED_RANGE = click.IntRange(0, 2**31 - 1)
INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)


def require_suffix(
    *suffixes: str,
) -> Callable[[click.Context, click.Parameter, Path | None], Path | None]:
    """Return an option callback that rejects a path without one of `suffixes`."""

    def check_suffix(
        _context: click.Context, _option: click.Parameter, path: Path | None
    ) -> Path | None:
        if path and path.suffix.lower() not in suffixes:
            raise EqaError(f"{path} must end in {suffixes[0]}.")
        return path

    return check_suffix


report = click.option(
    "--report",
    type=OUTPUT_FILE,
    callback=require_suffix(".html", ".htm"),
    help="Write an HTML report.",
)
map_file = click.option(
    "--map",
    "map_file",
    type=OUTPUT_FILE,
    help="The robot's map: loaded if it exists, and saved as it changes.",
)
namespace = click.option("--namespace", default="", help="The ROS namespace of the running stack.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
single_pass = click.option(
    "--single-pass",
    is_flag=True,
    help="Segment a photo as the robot does one frame: no enlarged tiles or crops.",
)
device = click.option("--device", default="auto", help="auto, cpu, cuda or cuda:N.")
navigator = click.option(
    "--navigator",
    default=DEFAULT_NAVIGATOR,
    callback=lambda _context, _option, name: name if ":" in name else name.lower(),
    help="pemr-map; pemr, pemr-a, pemr-b, pemr-b-tuned, pacman, pacman-fpe, lstm, lstm-fpe, or "
    "another stage of `eqa train`; a control: frontier, blind, still, forward, random, expert; "
    "or your own class, as MODULE:CLASS.",
)
seed = click.option("--seed", type=SEED_RANGE, default=0, help="The random seed.")
start = click.option(
    "--start",
    type=click.Choice(START_MODES, case_sensitive=False),
    default="30",
    help="Actions before the end of the expert's route, or anywhere in another room.",
)
weights = click.option(
    "--weights",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A directory that `eqa train` made, instead of the shipped weights.",
)
simulator = click.option(
    "--simulator",
    type=click.Choice(SIMULATORS, case_sensitive=False),
    default=SIMULATORS[0],
    help="The renderer of the camera images.",
)
furniture = click.option(
    "--furniture",
    multiple=True,
    metavar="PATH...",
    type=click.Path(exists=True, path_type=Path),
    help="Furnish from .sh3f libraries, or directories of .sh3f or glTF files.",
)
camera_height = click.option(
    "--camera-height", type=click.FloatRange(0.05, 2), default=1.0, help="Metres above the floor."
)
backbone = click.option(
    "--backbone",
    default=Profile.backbone,
    help="For profile pretrained: a DINOv2, or its directory.",
)
houses = click.option(
    "--houses",
    multiple=True,
    default=[f"{TEST_SEEDS.start}:{TEST_SEEDS.start + 200}"],
    metavar="A:B|PATH...",
    help="Seeds from A to before B; or seeds, files and directories.",
)
episodes = click.option("--episodes", type=click.IntRange(1, 1_000_000), default=1000)
workers = click.option("--workers", type=click.IntRange(1), help="Processes. [default: each core]")
step = click.option(
    "--step",
    type=click.Choice([str(metres) for metres in STEP_LENGTHS_METRES]),
    default=str(STEP_LENGTHS_METRES[0]),
    callback=lambda _context, _option, metres: float(metres),
    help="Metres in a step forward. EQA's code takes 0.5.",
)


class VariantChoice(click.Choice):
    """Also accepts the Unicode minus sign of a name that was copied from the paper."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(re.sub("[\u2212\u2013]", "-", value), param, ctx)


variant = click.option(
    "--variant",
    type=VariantChoice(DATASET_VARIANTS, case_sensitive=False),
    default=DEFAULT_VARIANT,
    help="v1 keeps the expert's final heading; v1- ends with the target in view; v1-r is v1- with "
    "the start heading reversed; v1-both has both; v1+ has 20% more episodes.",
)


class MultiPathCommand(click.Command):
    """Lets one `--houses` or `--furniture` take all the paths of an expanded shell wildcard."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        expanded: list[str] = []
        for argument in args:
            option = expanded[-2] if len(expanded) > 1 and not argument.startswith("-") else None
            is_library = argument.lower().endswith(".sh3f")
            if option == "--houses" or (option == "--furniture" and is_library):
                expanded.append(option)
            expanded.append(argument)
        return super().parse_args(ctx, expanded)


def add_profile_options(default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that adds --profile and the model options, passed as one `profile`.

    `--profile auto` selects `default`, except in a simulation for which `sim` is not trained.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.option(
            "--profile",
            type=click.Choice([AUTO_PROFILE, *PROFILES], case_sensitive=False),
            default=AUTO_PROFILE,
            help="sim is for generated houses and the default camera; pretrained is for other "
            "houses, real images and any question. auto chooses between them.",
        )
        @backbone
        @click.option(
            "--language-model",
            default=Profile.language_model,
            help="For profile pretrained: a model's name or directory, or the URL of an "
            "OpenAI-compatible server, which then receives images. Its key is OPENAI_API_KEY.",
        )
        @click.option("--language-model-name", default="", help="The model's name on that server.")
        @click.option(
            "--language-model-timeout",
            default=Profile.language_model_timeout,
            help="Seconds to wait for each reply.",
        )
        @click.option(
            "--detector",
            default=Profile.detector,
            help="For profile pretrained: an OWL-ViT, or its directory.",
        )
        @click.option(
            "--finder",
            default=Profile.finder,
            help="For profile pretrained: a SigLIP, or its directory; empty for none.",
        )
        @wraps(command)
        def run_with_profile(**values: Any) -> None:
            names = {field.name: values.pop(field.name) for field in fields(Profile)}
            if names["profile"] == AUTO_PROFILE:
                names["profile"] = _select_profile(values) if default == "sim" else default
            command(profile=Profile(**names), **values)

        return run_with_profile

    return decorate


def read_stored_houses(path: Path) -> "list[StoredHouse] | None":
    """Return the houses of --dataset, or None for an eqa_v1.json. It is parsed once per command."""
    from eqa_lab.datasets.dataset_file import is_dataset, read_dataset

    cache, key = click.get_current_context().meta, f"{__name__}.stored_houses"
    if key not in cache:
        cache[key] = read_dataset(path).houses if is_dataset(path) else None
    return cache[key]


def _select_profile(values: dict[str, Any]) -> str:
    houses = [values.get("house") or "", *values.get("houses", ())]
    if dataset := values.get("dataset"):
        stored = read_stored_houses(dataset)
        houses = [dataset] if stored is None else [house.blueprint.name for house in stored]
    robot = values.get("robot", ROBOT_PRESETS[0])
    return select_simulation_profile(
        houses, bool(values["furniture"]), values["camera_height"], robot
    )


def add_simulation_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of `eqa ask` and `eqa eval` that `parse_simulation_options` reads."""
    continuous = click.option(
        "--continuous", is_flag=True, help="Drive through the base driver, on wheels that slip."
    )
    depth = click.option(
        "--depth/--no-depth",
        default=True,
        help="A depth camera, for the map and for the collision monitor.",
    )
    depth_pitch = click.option(
        "--depth-pitch",
        type=click.FloatRange(0, 1),
        default=0.0,
        help="With --continuous: radians by which the collision monitor's depth camera looks down.",
    )
    nav2 = click.option(
        "--nav2", is_flag=True, help="With --continuous: drive through a model of Nav2 instead."
    )
    driving = continuous(nav2(depth(depth_pitch(command))))
    return add_profile_options("sim")(simulator(furniture(camera_height(driving))))


def add_hardware_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the sensor, robot and scenario options that `parse_simulation_options` reads."""
    decorators = [
        click.option(
            "--sensors",
            type=click.Choice(SENSOR_MODES, case_sensitive=False),
            default=SENSOR_MODES[0],
            help="realistic draws each episode's sensor and actuation errors from the seed.",
        ),
        click.option(
            "--sensor-error",
            multiple=True,
            metavar="NAME=VALUE",
            help="Set one error, such as pitch_degrees=5 or speckle_fraction=0.005. Repeatable.",
        ),
        click.option(
            "--robot",
            type=click.Choice(ROBOT_PRESETS, case_sensitive=False),
            default=ROBOT_PRESETS[0],
            help="The cameras' mounts and fields of view. realsense is a D435 on a mast.",
        ),
        click.option(
            "--scenario",
            multiple=True,
            metavar="NAME,...",
            help=f"Add hazards to the house: {', '.join(SCENARIOS)}.",
        ),
        click.option(
            "--scan", is_flag=True, help="A laser scanner, for the map and the collision monitor."
        ),
    ]
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def parse_simulation_options(values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` with `worlds` and `driving` replacing the options that define them."""
    from eqa_lab.continuous import DriveConfig
    from eqa_sim_bridge.hardware import IDEAL_HARDWARE, HardwareConfig
    from eqa_sim_bridge.world import WorldOptions, make_camera

    remaining = dict(values)
    hardware = IDEAL_HARDWARE
    if "sensors" in remaining:
        names = "sensors", "robot", "scenario", "sensor_error", "scan"
        sensors, robot, scenarios, errors, scan = map(remaining.pop, names)
        hardware = HardwareConfig.from_options(
            sensors, robot, scenarios, errors, scan, remaining["seed"]
        )
    camera_height = hardware.resolve_camera_height(remaining.pop("camera_height"))
    camera = make_camera(remaining["profile"], camera_height)
    worlds = WorldOptions(
        remaining.pop("simulator"),
        remaining.pop("furniture"),
        camera,
        remaining.pop("step", STEP_LENGTHS_METRES[0]),
    )
    driving = DriveConfig(
        remaining.pop("continuous"),
        remaining.pop("depth"),
        remaining.pop("depth_pitch"),
        hardware,
        remaining.pop("nav2", False),
    )
    if driving.nav2 and (not driving.continuous or driving.depth_pitch or hardware.scenarios):
        raise EqaError(
            "--nav2 requires --continuous, and cannot be combined with --depth-pitch or --scenario."
        )
    if driving.depth_pitch and hardware.robot != IDEAL_HARDWARE.robot:
        raise EqaError(
            f"--depth-pitch cannot be combined with --robot {hardware.robot}, "
            "which has its own mount."
        )
    if driving.depth_pitch and not (driving.continuous and driving.depth):
        raise EqaError(
            "--depth-pitch tilts the base's depth camera, so it requires --continuous and --depth."
        )
    return {**remaining, "worlds": worlds, "driving": driving}


def is_profile_named() -> bool:
    """Return whether --profile names a profile, rather than auto."""
    return bool(click.get_current_context().params["profile"] != AUTO_PROFILE)


def get_explicit_options(*names: str) -> list[str]:
    """Return those of the named options that are on the command line, each as "--name"."""
    source = click.get_current_context().get_parameter_source
    return [f"--{name}" for name in names if source(name) == ParameterSource.COMMANDLINE]


def print_result(result: object, lines: Iterable[str], as_json: bool) -> None:
    """Print `result` as one JSON object, or print `lines`."""
    click.echo(json.dumps(result, allow_nan=False) if as_json else "\n".join(lines))
