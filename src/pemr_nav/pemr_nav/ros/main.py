"""The `navigator`, `base_driver`, `watchdog` and `nav2_watchdog` executables."""

from eqa_core.ros.process import run_node


def main() -> int:
    """Run the navigator node and return its exit status."""
    return run_node("pemr_nav.ros.node:NavigatorNode")


def run_base_driver() -> int:
    """Run the base driver node and return its exit status."""
    return run_node("pemr_nav.ros.base_node:BaseDriverNode")


def run_watchdog() -> int:
    """Run the watchdog node, which outlives Ctrl-Z, and return its exit status."""
    return run_node("pemr_nav.ros.watchdog_node:WatchdogNode", ignore_suspend=True)


def run_nav2_watchdog() -> int:
    """Run the nav2_watchdog node, which outlives Ctrl-Z, and return its exit status."""
    return run_node("pemr_nav.ros.nav2_watchdog_node:Nav2WatchdogNode", ignore_suspend=True)
