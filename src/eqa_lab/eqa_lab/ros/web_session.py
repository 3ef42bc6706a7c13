"""Runs `eqa web`: finds a stack or starts a simulation, and serves its page until a signal."""

import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack

from rclpy.node import Node
from rclpy.parameter import Parameter

from eqa_core import EqaError
from eqa_core.ros.isolation import (
    build_remap_arguments,
    generate_private_namespace,
    use_private_environment,
)
from eqa_core.ros.simulation_registry import select_simulation
from eqa_lab.ros.client import CANCEL_TIMEOUT_SECONDS, RosSession, join_simulation, parse_namespace
from eqa_lab.ros.inspection import DISCOVERY_SECONDS
from eqa_lab.ros.web_commands import NavigatorCommands
from eqa_lab.ros.web_feed import StackFeed
from eqa_lab.web.access import AccessPolicy
from eqa_lab.web.config import ServerConfig
from eqa_lab.web.live_state import LiveState
from eqa_lab.web.server import PageServer

SIMULATION_STEP_SECONDS = 0.1  # per move, which is slow enough to follow
EXIT_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
QUIET_ARGUMENTS = ("--log-level", "error")


def has_running_stack() -> bool:
    """Return whether a navigator runs without a namespace. Raise EqaError if one has another."""
    if select_simulation(None):
        return True
    with ExitStack() as cleanup:
        session = RosSession([], cleanup)
        node = session.add_node(Node, f"eqa_probe_{os.getpid()}", start_parameter_services=False)

        def list_namespaces() -> list[str]:
            nodes = node.get_node_names_and_namespaces()
            return sorted(namespace for name, namespace in nodes if name == "navigator")

        session.spin_until(lambda: "/" in list_namespaces(), DISCOVERY_SECONDS)
        namespaces = list_namespaces()
    if namespaces and "/" not in namespaces:
        raise EqaError(
            f"A navigator runs in {', '.join(namespaces)}. "
            f"Pass --namespace {namespaces[0]} for it, or --simulate for a simulation."
        )
    return bool(namespaces)


def serve_running_stack(config: ServerConfig, namespace: str) -> None:
    """Serve the page of the stack in `namespace`, which may start later."""
    absolute_namespace = parse_namespace(namespace)
    with ExitStack() as cleanup:
        is_simulation = join_simulation(namespace, cleanup)
        name = "Simulation" if is_simulation else "Robot"
        if absolute_namespace != "/":
            name += f" {absolute_namespace}"
        session = RosSession(["-r", f"__ns:={absolute_namespace}"], cleanup)
        _serve_page(config, session, name, is_simulation, cleanup)


def serve_simulation(config: ServerConfig, parameters: Mapping[str, object]) -> None:
    """Serve the page of three nodes that run in this process, on a private loopback domain."""
    arguments = [*build_remap_arguments(generate_private_namespace()), *QUIET_ARGUMENTS]
    with ExitStack() as cleanup:
        cleanup.enter_context(use_private_environment(RCUTILS_LOGGING_USE_STDOUT="0"))
        session = RosSession(arguments, cleanup)
        _serve_page(
            config,
            session,
            "Simulation",
            True,
            cleanup,
            lambda: _start_simulation(arguments, parameters, cleanup),
        )


def _start_simulation(
    arguments: Sequence[str], parameters: Mapping[str, object], cleanup: ExitStack
) -> Future[None]:
    """Spin the nodes in another thread, so that a decision does not delay the page."""
    from eqa_qa_node.ros.node import AnswererNode  # a robot may have no simulator installed
    from eqa_sim_bridge.ros.node import SimNode
    from pemr_nav.ros.node import NavigatorNode

    print("Starting a simulation.", file=sys.stderr)
    values = {**parameters, "step_time": SIMULATION_STEP_SECONDS}
    overrides = [Parameter(name, value=value) for name, value in values.items()]
    session = RosSession(arguments, cleanup)
    for node_type in (SimNode, NavigatorNode, AnswererNode):
        session.add_node(node_type, parameter_overrides=overrides)
    return session.spin_in_thread()


def _serve_page(
    config: ServerConfig,
    session: RosSession,
    stack_name: str,
    is_simulation: bool,
    cleanup: ExitStack,
    start_simulation: Callable[[], Future[None]] | None = None,
) -> None:
    node = session.add_node(Node, f"eqa_web_{os.getpid()}", start_parameter_services=False)
    state, policy = LiveState(), AccessPolicy(config.host, config.allowed_hosts)
    StackFeed(node, state, is_simulation, stack_name)
    commands = NavigatorCommands(node, state)
    cleanup.callback(commands.destroy_client)
    signals: list[int] = []
    try:
        # The port is taken first, because loading the stack's models is slow.
        with PageServer(state, commands, policy).serve_in_thread(config.host, config.port) as port:
            stack: Future[None] = Future()  # completes if the simulation fails
            if start_simulation:
                stack = start_simulation()
                session.spin_until(lambda: commands.is_navigator_ready() or stack.done())
            for number in EXIT_SIGNALS:
                if signal.getsignal(number) != signal.SIG_IGN:
                    previous = signal.signal(number, lambda received, _: signals.append(received))
                    cleanup.callback(signal.signal, number, previous)
            config.on_ready(port, policy.token)
            session.spin_until(lambda: signals or stack.done())
            commands.cancel_questions()  # at once, and again below for a last request
    finally:
        commands.cancel_questions()
        session.spin_until(lambda: not commands.has_question, CANCEL_TIMEOUT_SECONDS)
    if stack.done():
        stack.result()  # raises the error that ended the simulation
