"""The `sim` executable."""

from eqa_core.ros.process import run_node


def main() -> int:
    return run_node("eqa_sim_bridge.ros.node:SimNode")
