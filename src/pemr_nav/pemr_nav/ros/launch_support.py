"""Helpers shared by the two launch files."""

import atexit
import re
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.logging import get_logger
from launch.substitutions import LaunchConfiguration, TextSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from eqa_core import EqaError
from eqa_core.ros.parameter_names import FOOTPRINT_PARAMETERS, OPTIONAL_TOPIC_PARAMETERS
from pemr_nav.ros.launch_parameters import (
    check_argument_names,
    get_parameter_names,
    resolve_parameters,
    select_automatic_profile,
)

PACKAGES = {
    "sim": "eqa_sim_bridge",
    "navigator": "pemr_nav",
    "answerer": "eqa_qa_node",
    "base_driver": "pemr_nav",
    "watchdog": "pemr_nav",
    "nav2_watchdog": "pemr_nav",
}
# A base may keep its last velocity, so the nodes that stop it must outlive a crash.
RESPAWNED_NODES = ("base_driver", "watchdog", "nav2_watchdog")
RESPAWN_DELAY_SECONDS = 0.1
USER_ERROR_STATUS = 2
SHARED_PARAMETERS = {
    "navigator": "pemr-map; pemr, or a baseline such as lstm; frontier, still, forward, random; "
    "or your own MODULE:CLASS",
    "map_file": "The robot's map: loaded if it exists, and saved as it changes",
    "profile": "auto; sim (generated houses only) or pretrained",
    "language_model": "For profile pretrained: a model's name or directory, or a server's URL",
    "language_model_name": "The model's name on that server",
    "language_model_timeout": "Seconds to wait for each of the language model's replies",
    "detector": "For profile pretrained: an OWL-ViT, or its directory",
    "finder": "For profile pretrained: a SigLIP, or its directory",
    "weights": "A directory like models/",
    "device": "auto, cpu or cuda",
}
SHARED_OPTIONS = {
    "rviz": ("false", "Open rviz2"),
    "namespace": ("", "For every node, topic and transform"),
    "use_sim_time": ("false", "Follow /clock"),
    "params_file": ("", "Any other parameters of the nodes"),
}
# An empty value turns an optional sensor off, so its argument needs another default.
UNSET_TOPIC = "auto"
DISABLED_TOPIC_VALUES = ("", '""', "''", "none")
BOOLEAN_VALUES = {"true": True, "1": True, "false": False, "0": False}

# Holds files and records for the lifetime of the launch process.
LAUNCH_RESOURCES = ExitStack()
atexit.register(LAUNCH_RESOURCES.close)


def build_launch_description(
    launch_file: str,
    nodes: Sequence[str],
    parameters: Mapping[str, str],
    options: Mapping[str, tuple[str, str]],
    make_nodes: Callable[[LaunchContext], list[Node]],
) -> LaunchDescription:
    """Return a description that declares `parameters` and `options` as launch arguments.

    `parameters` maps node parameters to descriptions; an unset argument leaves the value from
    the parameter files. `options` maps other arguments to (default, description). The other
    parameters of `nodes` are accepted without a declaration.
    """
    arguments = {
        name: (UNSET_TOPIC if name in OPTIONAL_TOPIC_PARAMETERS else "", help_text)
        for name, help_text in {**parameters, **SHARED_PARAMETERS}.items()
    } | {**options, **SHARED_OPTIONS}

    def check_and_make_nodes(context: LaunchContext) -> list[Node]:
        is_included = not _is_launched_directly(Path(launch_file))
        known = {*arguments, *get_parameter_names(nodes)}
        try:
            check_argument_names(context.launch_configurations, known, is_included)
            return make_nodes(context)
        except EqaError as error:
            if is_included:  # launch must first end the other file's processes
                raise
            get_logger("pemr_nav").error(str(error))
            raise SystemExit(USER_ERROR_STATUS) from None

    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=help_text)
        for name, (default, help_text) in arguments.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=check_and_make_nodes)])


def get_argument(context: LaunchContext, name: str) -> str:
    """Return the value of launch argument `name`."""
    return LaunchConfiguration(name).perform(context)


def is_enabled(context: LaunchContext, name: str) -> bool:
    """Return the value of launch argument `name` as a boolean, or raise EqaError."""
    if (value := get_argument(context, name)).lower() not in BOOLEAN_VALUES:
        raise EqaError(f"The launch argument {name} is {value!r}; expected true or false.")
    return BOOLEAN_VALUES[value.lower()]


def get_namespace(context: LaunchContext) -> str:
    """Return the nodes' absolute namespace, including one that another launch file pushed."""
    argument = get_argument(context, "namespace")
    pushed = "" if argument.startswith("/") else context.launch_configurations.get("ros_namespace")
    parts = [part for part in f"{pushed or ''}/{argument}".split("/") if part]
    if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", part) for part in parts):
        raise EqaError(
            f"The launch argument namespace is {argument!r}; "
            "expected letters, digits and underscores, with no digit first."
        )
    return "/" + "/".join(parts)


class NodeFactory:
    """Creates node actions from parameter files and launch arguments, which it checks first."""

    def __init__(
        self,
        context: LaunchContext,
        nodes: Sequence[str],
        parameter_files: Sequence[Path],
        renamed_arguments: Mapping[str, str] | None = None,
    ) -> None:
        """`renamed_arguments` maps a parameter to a launch argument of another name."""
        self._nodes, self._files = nodes, list(parameter_files)
        self.namespace = get_namespace(context)
        self._clock_parameters = {"use_sim_time": is_enabled(context, "use_sim_time")}
        if user_file := get_argument(context, "params_file"):
            self._files.append(Path(user_file).expanduser())
        sources = {name: name for name in get_parameter_names(nodes)} | {
            name: source
            for name, source in (renamed_arguments or {}).items()
            if get_argument(context, source)
        }
        self.overrides = _read_overrides(context, sources)
        self.parameters = resolve_parameters(nodes, self.namespace, self._files, self.overrides)
        if profile := select_automatic_profile(self.parameters):
            self.overrides["profile"] = profile
            self.parameters = resolve_parameters(nodes, self.namespace, self._files, self.overrides)

    def create_nodes(self, names: Sequence[str] = (), **node_options: Any) -> list[Node]:
        """Return an action per node, or per one of `names`. Each Node gets `node_options`."""
        return [self._create_node(name, node_options) for name in names or self._nodes]

    def create_rviz_node(self, config: Path | Mapping[str, Any], **node_options: Any) -> Node:
        """Return the action for rviz2, with a configuration file or its content."""
        if not isinstance(config, Path):
            directory = LAUNCH_RESOURCES.enter_context(tempfile.TemporaryDirectory())
            content, config = yaml.safe_dump(config, sort_keys=False), Path(directory, "eqa.rviz")
            config.write_text(content)
        return Node(
            package="rviz2",
            executable="rviz2",
            namespace=self.namespace,
            arguments=["-d", str(config)],
            parameters=[self._clock_parameters],
            **node_options,
        )

    def _create_node(self, name: str, node_options: Mapping[str, Any]) -> Node:
        # As strings, or YAML would read a question with a colon as a mapping.
        overrides = {
            parameter: ParameterValue(TextSubstitution(text=value), value_type=str)
            for parameter, value in self.parameters[name].items()
            if parameter in (*self.overrides, *FOOTPRINT_PARAMETERS)
        }
        shutdown = Shutdown(reason=f"{name} ended")
        exit_options: dict[str, Any] = {"on_exit": shutdown}
        if name in RESPAWNED_NODES:
            exit_options = {
                "respawn": True,
                "respawn_delay": RESPAWN_DELAY_SECONDS,
                # A respawn cannot fix an invalid parameter.
                "on_exit": lambda event, _: (
                    shutdown if event.returncode == USER_ERROR_STATUS else None
                ),
            }
        return Node(
            package=PACKAGES[name],
            executable=name,
            name=name,
            namespace=self.namespace,
            parameters=[*map(str, self._files), overrides | self._clock_parameters],
            output="screen",
            **exit_options,
            **node_options,
        )


def _read_overrides(context: LaunchContext, sources: Mapping[str, str]) -> dict[str, str]:
    overrides = {}
    for name, source in sources.items():
        if source not in context.launch_configurations:
            continue
        value = get_argument(context, source)
        if name in OPTIONAL_TOPIC_PARAMETERS:
            if value != UNSET_TOPIC:
                overrides[name] = "" if value.lower() in DISABLED_TOPIC_VALUES else value
        elif value:
            overrides[name] = value
    return overrides


def _is_launched_directly(launch_file: Path) -> bool:
    """Return whether the command line names this file, by package or by path."""
    words = sys.argv[1:]
    return ("pemr_nav" in words and launch_file.name in words) or any(
        word.endswith(launch_file.name) and Path(word).resolve() == launch_file.resolve()
        for word in words
    )
