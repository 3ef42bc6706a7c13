"""`--profile auto` and its launch argument select sim only where its networks were trained."""

import click
import pytest

from eqa_lab.commands import options
from pemr_nav.ros.launch_parameters import select_automatic_profile


@click.command()
@options.houses
@options.seed
@options.add_simulation_options
@options.add_hardware_options
def print_profile(profile, **_):
    click.echo(profile.profile, nl=False)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", "sim"),
        ("--houses 7 --houses 10:20 --sensors realistic --continuous", "sim"),
        ("--houses 7 --houses home.sh3d", "pretrained"),
        ("--houses 7.glb", "pretrained"),
        ("--furniture .", "pretrained"),
        ("--camera-height 0.25", "pretrained"),
        ("--robot TurtleBot4 --profile AUTO", "pretrained"),
        ("--houses home.sh3d --profile sim", "sim"),
        ("--profile pretrained", "pretrained"),
    ],
)
def test_command_selects_profile(capsys, arguments, expected):
    print_profile.main(arguments.split(), standalone_mode=False)
    assert capsys.readouterr().out == expected


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"sim": {}, "navigator": {}}, "sim"),
        ({"sim": {"house": "12", "profile": "auto"}}, "sim"),
        ({"sim": {"house": "flat.world"}, "navigator": {}}, "pretrained"),
        ({"sim": {"camera_height": "0.3"}}, "pretrained"),
        ({"sim": {"house": "flat.world"}, "navigator": {"profile": "sim"}}, None),
        ({"navigator": {"profile": "auto"}, "base_driver": {}}, "pretrained"),
    ],
)
def test_launch_selects_profile(parameters, expected):
    assert select_automatic_profile(parameters) == expected
