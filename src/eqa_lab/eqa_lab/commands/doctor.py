"""`eqa doctor`."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import click

from eqa_core import EqaError
from eqa_core.episode import DEFAULT_NAVIGATOR
from eqa_core.profile import PRETRAINED_INSTALL_HINT
from eqa_lab.commands import options

SETUP_HINT = "run `make setup` in the checkout, then `. ./env.sh`"
# For each component: the modules that it imports, and how to install them.
COMPONENT_REQUIREMENTS = {
    "networks": (
        ("torch", "safetensors", "cv2", "numba", "scipy", "onnx", "onnxruntime"),
        SETUP_HINT,
    ),
    "simulator": (("eqa_sim_bridge", "numba", "shapely", "msgspec"), SETUP_HINT),
    "imported homes and furniture": (("tinyobjloader", "defusedxml", "jproperties"), SETUP_HINT),
    "Gymnasium environments": (("gymnasium",), SETUP_HINT),
    "profile pretrained": (("transformers",), PRETRAINED_INSTALL_HINT),
    "bags": (("rosbags",), SETUP_HINT),
    "--simulator house3d": (("House3D",), "build it as docs/how-to/house3d.md says"),
    "reports and training curves": (("jinja2", "PIL", "matplotlib"), SETUP_HINT),
    "ROS nodes": (("rclpy", "eqa_interfaces", "transforms3d"), SETUP_HINT),
    "peer for `eqa bench render`": (("embreex",), "pip install embreex"),
}


@click.command()
@options.weights
@options.namespace
@options.as_json
def doctor(weights: Path | None, namespace: str, as_json: bool) -> None:
    """Check the installation and any running stack, and print a remedy for each problem."""
    problems = {}
    for component, (modules, remedy) in COMPONENT_REQUIREMENTS.items():
        missing = [module for module in modules if find_spec(module) is None]
        problems[component] = f"needs {', '.join(missing)}: {remedy}" if missing else None
    for program in ("ros2", "rviz2"):
        remedy = "not on the PATH: source a ROS 2 distribution before `make setup`"
        problems[program] = None if shutil.which(program) else remedy
    if not problems["networks"]:
        problems |= _check_networks(weights)
    if not problems["ROS nodes"]:
        from eqa_lab.ros.inspection import inspect_graph

        problems |= inspect_graph(namespace)
    checks = [
        {"name": name, "ok": not problem, "remedy": problem} for name, problem in problems.items()
    ]
    lines = [f"{name:<29} {problem or 'ok'}" for name, problem in problems.items()]
    options.print_result({"checks": checks}, lines, as_json)


def _check_networks(weights: Path | None) -> dict[str, str | None]:
    import torch

    from eqa_qa_node.answerer import load_answerer
    from pemr_nav.navigators import load_navigator

    gpu_problem = None if torch.cuda.is_available() else "none that PyTorch sees; the CPU is used"
    try:
        load_navigator(DEFAULT_NAVIGATOR, weights, "cpu")
        load_answerer(weights, "cpu")
    except EqaError as error:
        return {"GPU": gpu_problem, "weights": str(error)}
    return {"GPU": gpu_problem, "weights": None}
