"""`make demo`'s script, with only the packages that it installs."""

import re
import subprocess
import sys
from importlib.metadata import packages_distributions
from pathlib import Path

from eqa_qa_node.answerer import load_answerer
from pemr_nav.navigators import load_navigator

SCRIPTS_DIRECTORY = Path(__file__).parents[1] / "scripts"
# An entry of None in sys.modules makes its import fail.
RUNNER = """
import runpy, sys
sys.modules.update(dict.fromkeys(sys.argv[2:]))
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def list_non_core_modules():
    setup = (SCRIPTS_DIRECTORY / "setup.sh").read_text()
    packages = set("".join(re.findall(r"^NON_CORE_PACKAGES\+?='(.*)'", setup, re.M)).split("|"))
    return [
        module
        for module, distributions in packages_distributions().items()
        if {name.lower().replace("_", "-") for name in distributions} <= packages
    ]


def test_demo_finds_a_target_without_ros_and_without_torch_once_networks_are_cached(tmp_path):
    load_navigator(device="cpu")
    load_answerer(device="cpu")
    blocked_modules = [*list_non_core_modules(), "rclpy", "transformers"]
    assert {"matplotlib", "trimesh"} <= set(blocked_modules)
    if not Path("/dev/nvidiactl").exists():  # only torch can tell whether it supports a GPU
        blocked_modules.append("torch")
    command = [sys.executable, "-c", RUNNER, SCRIPTS_DIRECTORY / "demo.py", *blocked_modules]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert process.returncode == 0, process.stderr
    answer = re.findall(r"Answer: +(.*) \(", process.stdout)[-1]
    assert answer == re.findall(r"Truth: +(.*)", process.stdout)[-1]
    assert answer in (tmp_path / "report.html").read_text()
