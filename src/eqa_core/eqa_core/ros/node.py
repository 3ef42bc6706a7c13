"""The base class of every node: typed parameters, steady timers and diagnostics."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

from eqa_core.errors import EqaError
from eqa_core.ros.parameter_files import ParameterEntry, select_node_parameters
from eqa_core.ros.parameter_names import check_parameter_name

LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

BOOLEAN_VALUES = {"true": True, "false": False}
DIAGNOSTICS_PERIOD_SECONDS = 1.0
UNKNOWN_NODE = "_NODE_NAME_UNKNOWN_"  # an endpoint's node name, until the RMW discovers the node
SettingsT = TypeVar("SettingsT")


@dataclasses.dataclass(frozen=True)
class HealthStatus:
    """The content of a node's /diagnostics entry. An empty `warning` means OK."""

    values: dict[str, object]
    warning: str = ""


class EqaNode(Node):
    def __init__(
        self, name: str, file_entries: Sequence[ParameterEntry] = (), **options: Any
    ) -> None:
        """Raises EqaError for a parameter, given or in `file_entries`, that would be ignored."""
        try:
            super().__init__(name, **options)
        except InvalidParameterTypeException as error:  # of rclpy's own, such as use_sim_time
            raise EqaError(f"{error}. Use true or false.") from None
        select_node_parameters(file_entries, self.get_fully_qualified_name())
        for parameter_name in self._parameter_overrides:
            check_parameter_name(parameter_name)
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_steady_timer(DIAGNOSTICS_PERIOD_SECONDS, self._publish_health)

    def get_health(self) -> HealthStatus:
        """Return the status to publish on /diagnostics."""
        raise NotImplementedError

    def prepare_shutdown(self) -> None:
        """Called before the process exits, while messages can still be published."""

    def is_ready_to_exit(self) -> bool:
        """Return false while what `prepare_shutdown` requested is not yet confirmed."""
        return True

    def create_steady_timer(self, period_seconds: float, callback: Callable[[], None]) -> None:
        """Create a timer on the steady clock, so that timeouts hold when /clock stops or jumps."""
        self.create_timer(period_seconds, callback, clock=self._steady_clock)

    def create_header(self, frame_id: str) -> Header:
        """Return a header stamped with the node's current time."""
        return Header(stamp=self.get_clock().now().to_msg(), frame_id=frame_id)

    def is_parameter_set(self, name: str) -> bool:
        """Return whether the user set the parameter `name`, even if to its default."""
        return name in self._parameter_overrides

    def read_settings(self, settings_type: type[SettingsT]) -> SettingsT:
        """Declare a read-only parameter per field of a dataclass, and return the instance.

        Fields must be str, bool, int or float, with defaults.
        """
        values = {}
        for name, default in vars(settings_type()).items():
            # YAML parses `house:=7` and `step_time:=1` as integers.
            descriptor = ParameterDescriptor(read_only=True, dynamic_typing=True)
            value = self.declare_parameter(name, default, descriptor).value
            if not isinstance(value, str | int | float):
                raise EqaError(f"The parameter {name} is a list; expected one value.")
            try:
                is_boolean = isinstance(default, bool)
                values[name] = (
                    BOOLEAN_VALUES[str(value).lower()] if is_boolean else type(default)(str(value))
                )
            except (KeyError, ValueError):
                expected = {bool: "true or false", int: "an integer"}.get(type(default), "a number")
                raise EqaError(f"The parameter {name} is {value!r}; expected {expected}.") from None
        return settings_type(**values)

    def _publish_health(self) -> None:
        health = self.get_health()
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if health.warning else DiagnosticStatus.OK,
            name=self.get_fully_qualified_name(),
            message=health.warning or "OK",
            hardware_id="none",
            values=[
                KeyValue(key=key, value=_format_value(value))
                for key, value in health.values.items()
            ],
        )
        self._diagnostics.publish(DiagnosticArray(header=self.create_header(""), status=[status]))


def parse_optional_path(parameter: str) -> Path | None:
    """Return the path in a string parameter, or None if it is empty."""
    return Path(parameter).expanduser() if parameter else None


def _format_value(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else str(value)
