"""Isolation of simulations from real robots. Launch files import this, so it avoids rclpy."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

TF_REMAPS = (("/tf", "tf"), ("/tf_static", "tf_static"))
# A base driver on the same host must not receive a simulation's commands or heartbeat.
SIMULATION_REMAPS = (
    ("eqa/command", "sim/command"),
    ("eqa/command_result", "sim/command_result"),
    ("eqa/heartbeat", "sim/heartbeat"),
    ("eqa/free_space", "sim/free_space"),
    ("eqa/drivable_area", "sim/drivable_area"),
    ("eqa/move_goal", "sim/move_goal"),
    *TF_REMAPS,
)

# Only a navigator with this remap receives the question; eqa/ask could reach a real robot's.
FIRST_QUESTION_REMAP = ("eqa/first_question", "sim/first_question")

# Each of these can configure remote peers, regardless of the discovery range.
PEER_VARIABLES = (
    "CYCLONEDDS_URI",
    "FASTDDS_BUILTIN_TRANSPORTS",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "NDDS_DISCOVERY_PEERS",
    "NDDS_QOS_PROFILES",
    "RMW_CONNEXT_INITIAL_PEERS",
    "ROS2_EASY_MODE",
    "ROS_DISCOVERY_SERVER",
    "ROS_STATIC_PEERS",
    "ROS_SUPER_CLIENT",
    "ZENOH_CONFIG_OVERRIDE",
    "ZENOH_SESSION_CONFIG_URI",
)
# Together, these determine which graph a process joins.
MIDDLEWARE_VARIABLES = (
    *PEER_VARIABLES,
    "RMW_IMPLEMENTATION",
    "ROS_AUTOMATIC_DISCOVERY_RANGE",
    "ROS_DOMAIN_ID",
    "ROS_LOCALHOST_ONLY",
    "SKIP_DEFAULT_XML_FILE",
    "ZENOH_ROUTER_CHECK_ATTEMPTS",
)
DEFAULT_RMW = "rmw_fastrtps_cpp"
RMW_INDEX_PATH = "share/ament_index/resource_index/rmw_typesupport"
# A second terminal that uses another interface learns of the simulation from its announcements.
CYCLONE_LOOPBACK_CONFIG = (
    "<CycloneDDS><Domain>"
    '<General><Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces></General>'
    "<Discovery><SPDPInterval>500ms</SPDPInterval></Discovery>"
    "</Domain></CycloneDDS>"
)
# rmw_zenoh ignores the discovery range, and connects to a router that a robot may share.
# These sessions find each other without a router, by multicast on the loopback interface.
ZENOH_LOOPBACK_VARIABLES = {
    "ZENOH_ROUTER_CHECK_ATTEMPTS": "-1",
    "ZENOH_CONFIG_OVERRIDE": (
        'connect/endpoints=[];listen/endpoints=["tcp/127.0.0.1:0"];scouting/multicast/enabled=true;'
        'scouting/multicast/interface="127.0.0.1";scouting/multicast/address="224.0.0.224:7620"'
    ),
}

# Robots use 0 to 101. These are the other domains whose ports avoid Linux's ephemeral range.
PRIVATE_DOMAINS = range(215, 232)


def get_domain(environment: Mapping[str, str] = os.environ) -> str:
    """Return the ROS domain that `environment` selects, without leading zeros."""
    return environment.get("ROS_DOMAIN_ID", "").strip().lstrip("0") or "0"


def build_local_environment(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return a copy of `environment` whose nodes no other host can reach, even as a static peer.

    With Fast DDS and Cyclone DDS the domain is kept, so that a second terminal sees the nodes.
    Any other RMW gets a private environment.
    """
    rmw, local = _get_rmw_name(environment), _restrict_discovery(environment)
    if not rmw.startswith(("rmw_fastrtps", "rmw_cyclonedds")):
        return build_private_environment(environment)
    if "ROS_LOCALHOST_ONLY" in local:  # Humble then selects the loopback interface itself
        return local
    if rmw.startswith("rmw_cyclonedds"):
        return local | {"CYCLONEDDS_URI": CYCLONE_LOOPBACK_CONFIG}
    return local | {
        # With LOCALHOST, rmw_fastrtps would add a transport on every interface to the profile's.
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        _get_profile_variable(local): str(Path(__file__).with_name("fastdds_loopback.xml")),
    }


def build_private_environment(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return a copy of `environment` that discovers on localhost only, in another domain."""
    user_domain = get_domain(environment)
    domain = secrets.choice(
        [str(domain_id) for domain_id in PRIVATE_DOMAINS if str(domain_id) != user_domain]
    )
    return _restrict_discovery(environment) | {"ROS_DOMAIN_ID": domain}


def _restrict_discovery(environment: Mapping[str, str]) -> dict[str, str]:
    excluded = (*PEER_VARIABLES, "ROS_LOCALHOST_ONLY")
    local = {name: value for name, value in environment.items() if name not in excluded}
    local["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    local["SKIP_DEFAULT_XML_FILE"] = "1"  # Fast DDS's profile in the working directory
    local[_get_profile_variable(local)] = str(Path(__file__).with_name("fastdds.xml"))
    if local.get("ROS_DISTRO") == "humble":
        local["ROS_LOCALHOST_ONLY"] = "1"
    if _get_rmw_name(local).startswith("rmw_zenoh"):
        local |= ZENOH_LOOPBACK_VARIABLES
    return local


def _get_prefixes(environment: Mapping[str, str]) -> list[Path]:
    prefixes = environment.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
    return [Path(prefix) for prefix in prefixes if prefix]


def _get_rmw_name(environment: Mapping[str, str]) -> str:
    """Without RMW_IMPLEMENTATION, ROS uses Fast DDS, or else the first RMW that is installed."""
    if selected := environment.get("RMW_IMPLEMENTATION"):
        return selected
    installed = {
        path.name
        for prefix in _get_prefixes(environment)
        for path in (prefix / RMW_INDEX_PATH).glob("*")
    } - {"rmw_implementation"}
    return DEFAULT_RMW if DEFAULT_RMW in installed else min(installed, default=DEFAULT_RMW)


def _get_profile_variable(environment: Mapping[str, str]) -> str:
    """Fast DDS 3 (Kilted) renamed this variable, and prints errors if both names are set."""
    prefixes = _get_prefixes(environment)
    is_version_3 = any((prefix / "share" / "fastdds").is_dir() for prefix in prefixes)
    return "FASTDDS_DEFAULT_PROFILES_FILE" if is_version_3 else "FASTRTPS_DEFAULT_PROFILES_FILE"


@contextmanager
def use_environment(environment: Mapping[str, str]) -> Iterator[None]:
    """Replace os.environ by `environment`, and restore it on exit."""
    original = dict(os.environ)
    try:
        _replace_environment(environment)
        yield
    finally:
        _replace_environment(original)


@contextmanager
def use_private_environment(**overrides: str) -> Iterator[None]:
    """Replace os.environ by a private environment with `overrides`, and restore it on exit."""
    with use_environment(build_private_environment(os.environ) | overrides):
        yield


def _replace_environment(environment: Mapping[str, str]) -> None:
    for name in os.environ.keys() - environment.keys():
        del os.environ[name]
    os.environ.update(environment)


def generate_private_namespace() -> str:
    """Return a random namespace, which separates two runs that select the same domain."""
    return f"/eqa_{secrets.token_hex(4)}"


def build_remap_arguments(namespace: str, *extra_remaps: tuple[str, str]) -> list[str]:
    """Return the ROS arguments that move a node into `namespace` and remap its command topics."""
    rules = (("__ns", namespace), *SIMULATION_REMAPS, *extra_remaps)
    return [argument for old, new in rules for argument in ("-r", f"{old}:={new}")]
