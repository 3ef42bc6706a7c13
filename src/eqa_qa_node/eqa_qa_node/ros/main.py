"""The `answerer` executable."""

from eqa_core.ros.process import run_node


def main() -> int:
    return run_node("eqa_qa_node.ros.node:AnswererNode")
