"""Diagnoses a running ROS graph for `eqa doctor`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node
from rclpy.qos import QoSCompatibility, qos_check_compatible

from eqa_core.ros.parameter_names import NODE_PARAMETERS, OPTIONAL_TOPIC_PARAMETERS
from eqa_interfaces.action import Ask
from eqa_lab.ros.client import RosSession, join_simulation, parse_namespace

DISCOVERY_SECONDS = 4.5  # Fast DDS announces every 3 s; diagnostics are published every second
DIAGNOSTICS_QUEUE_SIZE = 50
SENSOR_TYPES = ("Image", "CompressedImage", "CameraInfo", "Odometry", "LaserScan", "TFMessage")
VELOCITY_TYPES = ("Twist", "TwistStamped")
TOPIC_PARAMETERS = {"Odometry": "odom_topic", "LaserScan": "scan_topic"}
MISSING_TOPIC_HINTS = {
    "CameraInfo": "Calibrate the camera, or set camera_fov",
    "TFMessage": "Run robot_state_publisher, or set camera_height. Check global_tf in a namespace",
}
MISSING_NODE_HINTS = {
    "watchdog": "nothing stops the base if base_driver is killed. robot.launch.py starts it",
    "nav2_watchdog": "nothing cancels a goal if navigator is killed. robot.launch.py starts it",
}
FAILED_OUTCOMES = (Ask.Result.FAULT, Ask.Result.TIMEOUT, Ask.Result.REFUSED)

Check = tuple[str, str | None]  # the subject, and its fault and remedy or None


def inspect_graph(namespace: str) -> dict[str, str | None]:
    """Return, per checked node or topic, its fault and remedy, or None if it has no fault."""
    absolute_namespace = parse_namespace(namespace)
    with ExitStack() as cleanup:
        join_simulation(absolute_namespace, cleanup)
        session = RosSession([], cleanup)
        node = session.add_node(Node, f"eqa_doctor_{os.getpid()}", start_parameter_services=False)
        statuses: dict[str, DiagnosticStatus] = {}
        node.create_subscription(
            DiagnosticArray,
            "/diagnostics",
            lambda message: statuses.update({entry.name: entry for entry in message.status}),
            DIAGNOSTICS_QUEUE_SIZE,
        )
        session.spin_until(lambda: False, DISCOVERY_SECONDS)
        return dict(run_checks(node, absolute_namespace, statuses))


def run_checks(
    node: Node, namespace: str, statuses: Mapping[str, DiagnosticStatus]
) -> Iterator[Check]:
    """Yield the checks of the stack in `namespace`, from `node`'s view of the graph."""
    graph_nodes = node.get_node_names_and_namespaces()
    running = [name for name, node_namespace in graph_nodes if node_namespace == namespace]
    names = ["navigator", "answerer"]
    navigator = statuses.get(f"{namespace.rstrip('/')}/navigator")
    uses_nav2 = navigator and any(entry.key == "Nav2 goal" for entry in navigator.values)
    if uses_nav2 or "nav2_watchdog" in running:
        names += ["nav2_watchdog"]
    elif "base_driver" in running or "sim" not in running:
        names += ["base_driver", "watchdog"]
    if not set(running).intersection(names):
        others = sorted({other for name, other in graph_nodes if name in NODE_PARAMETERS})
        hint = f" (some run in: {', '.join(others)})" if others else ""
        yield "running nodes", f"none in {namespace}: launch them, or check --namespace{hint}"
        return
    for name in names:
        if name not in running:
            remedy = MISSING_NODE_HINTS.get(name, "check its last message in the launch log")
            yield f"node {name}", f"not running: {remedy}"
            continue
        status = statuses.get(f"{namespace.rstrip('/')}/{name}")
        yield f"node {name}", _diagnose_node(name, running.count(name), status)
        values = {entry.key: entry.value for entry in status.values} if status else {}
        if outcome := values.get("last outcome"):
            yield "last question", outcome if outcome.startswith(FAILED_OUTCOMES) else None
        yield from _check_topics(node, name, namespace, status)


def _diagnose_node(name: str, instance_count: int, status: DiagnosticStatus | None) -> str | None:
    if instance_count > 1 and not name.endswith(
        "watchdog"
    ):  # a second watchdog may run on the robot
        return f"{instance_count} instances run: end all but one. A killed one is listed for 20 s."
    if status is None:
        return "it publishes no diagnostics: it is loading, busy, suspended or was just killed."
    return None if status.message == "OK" else status.message


def _check_topics(
    node: Node, name: str, namespace: str, status: DiagnosticStatus | None
) -> Iterator[Check]:
    is_healthy = status is not None and status.message == "OK"
    subscriptions = node.get_subscriber_names_and_types_by_node(name, namespace)
    has_transforms = any(
        node.count_publishers(topic) for topic, types in subscriptions if "TFMessage" in types[0]
    )
    for topic, (message_type, *_) in subscriptions:
        type_name = message_type.rpartition("/")[2]
        if type_name not in SENSOR_TYPES or topic.endswith(("eqa/free_space", "sim/free_space")):
            continue
        # Parameters can replace these two, and one transform topic can replace the other.
        is_replaced = type_name in MISSING_TOPIC_HINTS and (
            is_healthy or (type_name == "TFMessage" and has_transforms)
        )
        if node.count_publishers(topic) or not is_replaced:
            yield topic, _diagnose_input_topic(node, name, topic, message_type)
    if name == "base_driver":
        for topic, types in node.get_publisher_names_and_types_by_node(name, namespace):
            if types[0].rpartition("/")[2] in VELOCITY_TYPES:
                yield topic, _diagnose_velocity_topic(node, topic)


def _diagnose_velocity_topic(node: Node, topic: str) -> str | None:
    publishers = node.get_publishers_info_by_topic(topic)
    driver = next((entry for entry in publishers if entry.node_name == "base_driver"), None)
    if driver is None:
        return None
    for base in node.get_subscriptions_info_by_topic(topic):
        compatibility, reason = qos_check_compatible(driver.qos_profile, base.qos_profile)
        if compatibility == QoSCompatibility.ERROR:
            return f"its QoS is incompatible ({reason}). Change that in {base.node_name}."
    return None


def _diagnose_input_topic(node: Node, node_name: str, topic: str, message_type: str) -> str | None:
    type_name = message_type.rpartition("/")[2]
    is_depth = node_name != "navigator" or any(word in topic for word in ("depth", "stereo"))
    parameter = TOPIC_PARAMETERS.get(type_name, "depth_topic" if is_depth else "image_topic")
    publishers = node.get_publishers_info_by_topic(topic)
    if not publishers:
        candidates = [
            name
            for name, message_types in node.get_topic_names_and_types()
            if message_type in message_types
            and node.count_publishers(name)
            and not any(prefix in name for prefix in ("/eqa/", "/sim/free_space"))
        ]
        remedy = MISSING_TOPIC_HINTS.get(type_name, f"Start its driver, or set {parameter}")
        candidate_hint = f" ({type_name} is on: {', '.join(candidates)})" if candidates else ""
        is_optional = parameter in OPTIONAL_TOPIC_PARAMETERS and type_name != "TFMessage"
        return f"nothing publishes it. {remedy}{candidate_hint}.{' It is optional.' * is_optional}"
    if not (
        matching := [publisher for publisher in publishers if publisher.topic_type == message_type]
    ):
        return (
            f"it carries {publishers[0].topic_type}, not {message_type}. "
            f"Set {parameter} to another topic; "
            "a compressed image topic must end in /compressed or /compressedDepth."
        )
    results = [
        qos_check_compatible(publisher.qos_profile, subscription.qos_profile)
        for subscription in node.get_subscriptions_info_by_topic(topic)
        if subscription.node_name == node_name
        for publisher in matching
    ]
    if results and all(compatibility == QoSCompatibility.ERROR for compatibility, _ in results):
        return f"its QoS is incompatible ({results[0][1]}). Change that in {matching[0].node_name}."
    return None
