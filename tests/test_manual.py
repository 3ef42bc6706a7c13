"""The README's commands, the manual's Python blocks and its links.

The examples run in test_cli.py and test_ros_faults.py.
"""

import json
import os
import re
import shlex
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image

from eqa_core.camera import Camera
from eqa_core.motion import Pose
from eqa_core.profile import SIM_PROFILE
from eqa_core.stored_map import write_map
from eqa_lab.paper.experiments import TABLES
from eqa_lab.recording_map import build_map
from eqa_lab.source_options import SourceOptions
from eqa_sim_bridge.world import World
from homes import write_home
from rooms import build_two_room_house, make_placement
from test_procthor import make_apartment

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
MANUAL_PAGES = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", ROOT / "models" / "README.md", *MANUAL_PAGES]
CODE_BLOCK_PATTERN = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Read before conftest.py redirects XDG_CACHE_HOME, so that the models are downloaded only once.
USER_CACHE_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
HUB_CACHE_DIRECTORY = os.environ.get("HF_HOME", str(USER_CACHE_DIRECTORY / "huggingface"))
OUTPUT_OPTIONS = ("--report", "--animation", "--out")
SKIP_REASONS = {
    "sudo": "apt needs root and changes the system",
    "make": "make rebuilds the environment that runs this test",
    ".": "env.sh changes the calling shell; `make test` sources it",
    "ros2": "ros2 needs a ROS distribution; test_launch.py runs the launch file where there is one",
}


def extract_code_blocks(page, language):
    blocks = CODE_BLOCK_PATTERN.findall(page.read_text())
    return [code for block_language, code in blocks if block_language == language]


def read_prose(page):
    return CODE_BLOCK_PATTERN.sub("", page.read_text())


def extract_readme_commands():
    """Return the argument lists of the README's shell lines and inline `eqa ...` commands."""
    lines = [line for block in extract_code_blocks(README, "sh") for line in block.splitlines()]
    lines += re.findall(r"`(eqa [^`]+)`", read_prose(README))
    return [arguments for line in lines if (arguments := shlex.split(line, comments=True))]


def extract_links(page):
    """Return (resolved path, anchor) for each relative link and image in `page`."""
    targets = re.findall(r"\]\(([^)\s]+)\)", read_prose(page))
    parts = [unquote(target).partition("#") for target in targets if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def extract_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.+)$", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def format_page_id(page):
    return str(page.relative_to(ROOT))


def write_kitchen_image(path):
    world = World(build_two_room_house(make_placement("range oven", 3.3, 1.3, (0.6, 0.6, 0.9))))
    Image.fromarray(
        world.viewer.render(np.array([Pose(1.0, 1.3, 0.0)]), Camera(640, 480)).rgb[0]
    ).save(path)


def write_procthor_house(path):
    path.write_text(json.dumps(make_apartment()))


def write_kitchen_map(path):
    write_kitchen_image(image_path := path.with_suffix(".png"))
    write_map(build_map([image_path], SourceOptions(), SIM_PROFILE), path)


INPUT_WRITERS = {
    "home.map": write_kitchen_map,
    "my_home.sh3d": write_home,
    "kitchen.jpg": write_kitchen_image,
    "six_rooms.json": write_procthor_house,
}
README_COMMANDS = extract_readme_commands()
REPRODUCE_COMMAND = ["eqa", "reproduce", "--quick"]


@pytest.fixture
def prepare_inputs(tmp_path, monkeypatch):
    """Change to an empty directory; return a function that writes the inputs named in a text."""
    monkeypatch.chdir(tmp_path)

    def write_inputs(text):
        for name, write_input in INPUT_WRITERS.items():
            if name in text:
                write_input(tmp_path / name)

    return write_inputs


@pytest.mark.parametrize(
    "command",
    [command for command in README_COMMANDS if command != REPRODUCE_COMMAND],
    ids=" ".join,
)
def test_readme_command_succeeds(command, eqa, prepare_inputs, monkeypatch):
    program, *arguments = command
    if program != "eqa":
        pytest.skip(SKIP_REASONS[program])
    prepare_inputs(shlex.join(arguments))
    monkeypatch.setenv("HF_HOME", HUB_CACHE_DIRECTORY)

    if "--house" in arguments:  # preparing SigLIP takes minutes; test_pretrained.py has a tiny one
        arguments += ["--finder", ""]

    status, stdout, stderr = eqa(*arguments)

    if "Cannot load the model" in stderr:
        pytest.skip(f"the model hub is unavailable: {stderr.strip().splitlines()[-1]}")
    assert status == 0, stderr
    assert stdout.strip()
    for option, value in pairwise(arguments):
        if option in OUTPUT_OPTIONS:
            assert Path(value).stat().st_size > 0


def test_readme_reproduce_command_starts_a_small_run_of_every_table(eqa, tmp_path, monkeypatch):
    """The pipeline is replaced by a stub, because test_reproduce.py runs it."""
    assert REPRODUCE_COMMAND in README_COMMANDS
    calls = []

    def record_call(directory, config, tables, steps, *_):
        calls.append((directory, config.episodes, len(tables), steps))
        return tmp_path

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("eqa_lab.paper.reproduce.reproduce_paper", record_call)
    status, _, stderr = eqa(*REPRODUCE_COMMAND[1:])

    assert status == 0, stderr
    assert calls == [(Path("runs/quick"), 4, len(TABLES), 20)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_code_blocks(page, "python")], ids=format_page_id
)
def test_python_blocks_run(page, prepare_inputs):
    namespace = {"__name__": "__main__"}
    for code in extract_code_blocks(page, "python"):
        prepare_inputs(code)
        exec(compile(code, str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=format_page_id)
def test_relative_links_and_anchors_resolve(page):
    broken_links = [
        f"{path}#{anchor}"
        for path, anchor in extract_links(page)
        if not path.exists() or (anchor and anchor not in extract_anchors(path))
    ]
    assert broken_links == []


def test_readme_links_to_every_page_of_the_manual():
    generated_pages = {page for page in MANUAL_PAGES if page.name == "tables.md"}
    linked_pages = {path for path, _ in extract_links(README)}
    assert set(MANUAL_PAGES) - generated_pages - linked_pages == set()


def test_manual_paths_in_source_and_launch_files_exist():
    source_files = [*ROOT.glob("src/**/*.py"), *ROOT.glob("launch/*.*"), *ROOT.glob("scripts/*.*")]
    missing_paths = [
        (str(source_file.relative_to(ROOT)), path)
        for source_file in source_files
        for path in re.findall(r"\bdocs/[\w/-]+\.md", source_file.read_text())
        if not (ROOT / path).exists()
    ]
    assert missing_paths == []
