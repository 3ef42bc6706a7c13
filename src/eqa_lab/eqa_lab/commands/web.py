"""`eqa web`."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from eqa_core import EqaError
from eqa_core.episode import START_MODES, TEST_SEEDS
from eqa_core.profile import Profile
from eqa_lab.commands import options
from eqa_lab.web.config import ServerConfig

SERVER_OPTIONS = {"host", "port", "allow_host", "connect", "namespace", "as_json"}
DISCRETE_DRIVE_OPTIONS = {"continuous": False, "depth": True, "depth_pitch": 0.0}


@click.command(cls=options.MultiPathCommand)
@click.option("--host", default="127.0.0.1", help="The address to listen on; 0.0.0.0 for a phone.")
@click.option("--port", type=click.IntRange(0, 65535), default=8420, help="0 selects a free port.")
@click.option(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="Another name under which browsers reach this machine. Repeatable.",
)
@click.option("--connect", is_flag=True, help="Wait for a running stack; never simulate.")
@options.namespace
@click.option("--simulate", is_flag=True, help="Start a simulation, as each option below does.")
@click.option("--house", help="A seed or a path (see `eqa house -h`).")
@options.navigator
@options.map_file
@options.seed
@options.add_profile_options("sim")
@options.simulator
@options.furniture
@options.camera_height
@options.add_hardware_options
@options.weights
@options.device
@options.as_json
def web(
    host: str,
    port: int,
    allow_host: tuple[str, ...],
    connect: bool,
    namespace: str,
    as_json: bool,
    **settings: Any,
) -> None:
    """Serve a live page for the running stack, or for a new simulation if there is none."""
    context = click.get_current_context()
    simulation_options = [
        f"--{name.removesuffix('_file').replace('_', '-')}"
        for name in sorted(context.params.keys() - SERVER_OPTIONS)
        if context.get_parameter_source(name) != ParameterSource.DEFAULT
    ]
    if simulation_options and (connect or namespace):
        raise EqaError(
            f"{simulation_options[0]} starts a simulation, "
            "so it cannot be combined with --connect or --namespace."
        )
    if not host:
        raise EqaError("--host is empty; expected an address, such as 127.0.0.1 or 0.0.0.0.")
    config = ServerConfig(host, port, allow_host, partial(_print_addresses, host, as_json))

    from eqa_lab.ros import require_ros

    with require_ros():
        from eqa_lab.ros import web_session

    if connect or namespace or (not simulation_options and web_session.has_running_stack()):
        web_session.serve_running_stack(config, namespace)
    else:
        values = options.parse_simulation_options(settings | DISCRETE_DRIVE_OPTIONS)
        web_session.serve_simulation(config, _build_parameters(**values))


def _build_parameters(
    house: str | None,
    navigator: str,
    seed: int,
    weights: Path | None,
    device: str,
    profile: Profile,
    map_file: Path | None,
    **values: Any,
) -> dict[str, object]:
    from eqa_lab.ros.stack import build_stack_parameters

    worlds, hardware = values["worlds"], values["driving"].hardware
    if map_file and house is None:  # the seed must not select another house
        house = str(TEST_SEEDS.start)
    parameters = build_stack_parameters(
        house, seed, navigator, weights, device, worlds, profile, hardware, map_file
    )
    # The robot starts near the target of the question that the page suggests.
    return parameters | {"start": START_MODES[0]}


def _print_addresses(host: str, as_json: bool, port: int, token: str) -> None:
    import segno

    from eqa_lab.web.access import is_loopback, list_page_urls

    urls = list_page_urls(host, port, token)
    result = {"url": urls[0], "urls": urls, "token": token}
    options.print_result(result, [f"Open {url}" for url in urls], as_json)
    if not is_loopback(host):
        if sys.stderr.isatty():
            segno.make_qr(urls[0]).terminal(sys.stderr, compact=True)
        click.echo(
            "The connection is not encrypted, and the token lets anyone move the robot. "
            "Use a network that you trust.",
            err=True,
        )
    click.echo("Ctrl-C ends the server, and any question that the page asked.", err=True)
