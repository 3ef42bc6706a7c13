"""Corrupt and oversized input, and a full disk. EQA_FUZZ=5000 fuzzes for longer."""

import copy
import gzip
import json
import os
import random
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from PIL import Image

from eqa_core import EqaError
from eqa_core.question import parse
from eqa_core.question.programs import SymbolicScene, execute_program
from eqa_core.question.templates import TEMPLATES
from eqa_lab.datasets.dataset_file import read_dataset
from eqa_lab.report.provenance import make_generator_exif
from eqa_lab.video.clips import DEFAULT_VOCABULARY
from eqa_lab.video.dataset_file import read_tours
from eqa_sim_bridge.houses.sources import load_house
from eqa_sim_bridge.world import DEFAULT_WORLD_OPTIONS

TRIAL_COUNT = int(os.environ.get("EQA_FUZZ", 40))
DATA_DIRECTORY = Path(__file__).parent / "data"
PROCTHOR_PATH = Path(__file__).parents[2] / "shared/data/procthor/one_room.json"
EDGE_CASE_VALUES = [
    None,
    True,
    0,
    -1,
    1,
    7,
    0.5,
    -0.001,
    1e9,
    -1e300,
    10**30,
    "",
    "x",
    "../x",
    [],
    [[]],
    {},
    [0],
]


def mutate_json(tree, rng):
    """Return a copy of `tree` with one random value replaced or deleted."""
    tree = parent = copy.deepcopy(tree)
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.93):
            break
        parent = parent[key]
    if rng.random() < 0.15:
        del parent[key]
    else:
        parent[key] = rng.choice(
            [*EDGE_CASE_VALUES, copy.deepcopy(parent[key]) if key == 0 else parent]
        )
    return tree


def load_tours(path):
    for world, tour in read_tours(path)[0].load_tours(DEFAULT_WORLD_OPTIONS):
        world.renderer.render(tour.compute_poses()[:1], world.camera)


@pytest.mark.parametrize(
    ("source", "load"),
    [
        (
            DATA_DIRECTORY / "dataset_1.json.gz",
            lambda p: list(read_dataset(p).houses[0].load_episodes(DEFAULT_WORLD_OPTIONS)),
        ),
        (DATA_DIRECTORY / "tours_1.json.gz", load_tours),
        (PROCTHOR_PATH, load_house),
    ],
    ids=["dataset", "tours", "procthor"],
)
def test_mutated_file_loads_or_raises_eqa_error(source, load, tmp_path):
    if not source.exists():
        pytest.skip("the sample house is not here")
    content = source.read_bytes()
    tree, rejected_count = (
        json.loads(gzip.decompress(content) if source.suffix == ".gz" else content),
        0,
    )
    for seed in range(TRIAL_COUNT):
        with suppress(ValueError):  # the mutation made a circular reference
            (tmp_path / "file.json").write_text(json.dumps(mutate_json(tree, random.Random(seed))))
        try:
            load(tmp_path / "file.json")
        except EqaError:
            rejected_count += 1
        except Exception as error:
            pytest.fail(f"seed {seed}: {error!r}")
    assert 0 < rejected_count < TRIAL_COUNT


def test_garbled_tour_question_parses_or_raises_eqa_error():
    rng, parsed_count = random.Random(0), 0
    for _ in range(TRIAL_COUNT * 10):
        words = rng.choice(TEMPLATES).format_string.split()
        nouns = ["chair", "red", "kitchen", "a sofa", "toilet", "on", "bigger", "more", "thing"]
        words = [rng.choice(nouns) if "{" in word else word for word in words]
        words.insert(
            rng.randrange(len(words)), rng.choice([*DEFAULT_VOCABULARY.words, *[""] * 200])
        )
        with suppress(EqaError):
            question = parse(" ".join(words))
            if hasattr(question, "program"):
                parsed_count += 1
                assert execute_program(question.program, SymbolicScene([], [], ())) in (
                    None,
                    "0",
                    "no",
                    "yes",
                )
    assert parsed_count


RESOURCE_LIMIT_SCRIPT = """
import resource, signal, sys
from eqa_lab.cli import main
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(getattr(resource, sys.argv.pop(1)), (int(sys.argv.pop(1)),) * 2)
main()
"""


def run_with_resource_limit(limit, size, *arguments):
    command = [sys.executable, "-c", RESOURCE_LIMIT_SCRIPT, limit, str(size), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def test_oversized_input_is_rejected_under_memory_limit(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(5 * 10**9)  # sparse
    (tmp_path / "deep.json").write_text("[" * 10**6)
    with gzip.open(tmp_path / "bomb.json.gz", "wb", 1) as file:
        file.writelines([b" " * 10**7] * 21)
    with zipfile.ZipFile(tmp_path / "many.sh3d", "w") as archive:
        for number in range(20_001):
            archive.writestr(str(number), "")
    for arguments, cause in (
        (["house", tmp_path / "huge.json"], "20 MB"),
        (["house", tmp_path / "deep.json"], "deep.json"),
        (["house", tmp_path / "many.sh3d"], "more than 20000 members"),
        (["video", "export", tmp_path / "bomb.json.gz", tmp_path / "out"], "more than 200 MB"),
        (["answer", "where is the bed", tmp_path / "huge.json", "--profile", "sim"], "250 MB"),
        (["ask", "where is the " + "very " * 20_000 + "old bed"], "at most 300"),
    ):
        process = run_with_resource_limit("RLIMIT_DATA", 1500 * 10**6, *arguments)
        assert (process.returncode, cause in process.stderr) == (2, True), process.stderr[-300:]


def test_failed_write_keeps_previous_file(tmp_path):
    path = tmp_path / "plan.png"
    Image.new("RGB", (8, 8)).save(path, exif=make_generator_exif())
    content = path.read_bytes()
    process = run_with_resource_limit("RLIMIT_FSIZE", 1000, "house", 5, "--picture", path)
    assert (process.returncode, "Cannot write" in process.stderr) == (2, True), process.stderr[
        -300:
    ]
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [
        ("plan.png", content)
    ]
