"""Bags as other recorders, compression and crashes leave them."""

import shutil
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
from rosbags.rosbag2 import CompressionMode, StoragePlugin

from bags import write_bag, write_ros1_bag
from eqa_core import EqaError
from eqa_lab.frame_sources import read_observations
from eqa_lab.report import bag
from eqa_lab.source_options import SourceOptions
from test_bag_reader import (
    COLOR_TOPIC,
    FRAME_COUNT,
    PERIOD_NS,
    START_NS,
    assert_complete,
    make_messages,
)

STORAGES = StoragePlugin.MCAP, StoragePlugin.SQLITE3


def read_bag(*paths):
    """Return the observations, and the reasons for what was skipped."""
    skipped = []
    options = SourceOptions(warn=lambda _: None, on_skip=skipped.append)
    return list(read_observations(paths, options)), " ".join(map(str, skipped))


def assert_read_completely(*paths):
    observations, skipped = read_bag(*paths)
    assert_complete(observations)
    assert not skipped


def assert_start_is_recovered(path):
    observations, skipped = read_bag(path)
    levels = [observation.color.pixels[0, 0, 0] for observation in observations]
    assert 3 <= len(levels) < FRAME_COUNT
    assert levels == list(range(len(levels)))
    assert observations[1].depth.pixels[0, 0] == pytest.approx(2.001)
    assert "truncated or damaged" in skipped


def get_storage_file(directory):
    return next(file for file in directory.iterdir() if file.suffix != ".yaml")


def truncate_file(path, fraction):
    content = path.read_bytes()
    path.write_bytes(content[: int(fraction * len(content))])


@pytest.mark.parametrize("compression", [None, "BZ2", "LZ4"])
def test_ros1_bag_is_read_with_or_without_its_index(tmp_path, compression):
    path = write_ros1_bag(tmp_path / "a.bag", make_messages(), compression)
    assert_read_completely(path)
    content = path.read_bytes()
    start = content.index(b"index_pos=") + len("index_pos=")
    (index_offset,) = struct.unpack_from("<Q", content, start)
    active_path = tmp_path / "b.bag.active"
    active_path.write_bytes(content[:start] + bytes(8) + content[start + 8 : index_offset])
    observations, skipped = read_bag(active_path)
    assert_complete(observations)
    assert "truncated or damaged" in skipped


def test_truncated_ros1_bag_is_recovered(tmp_path):
    path = write_ros1_bag(tmp_path / "a.bag", make_messages())
    truncate_file(path, 0.7)
    assert_start_is_recovered(path)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("mode", [None, CompressionMode.FILE, CompressionMode.MESSAGE])
def test_bag_is_read_whatever_its_metadata(tmp_path, storage, mode):
    path = write_bag(tmp_path / "a", make_messages(), storage, mode).rename(tmp_path / "run #1?")
    assert_read_completely(path)
    assert_read_completely(get_storage_file(path))
    (path / "metadata.yaml").write_text("")
    assert_read_completely(path / "metadata.yaml")
    (path / "metadata.yaml").unlink()
    assert_read_completely(path)


def test_compressed_mcap_without_summary_is_read(tmp_path):
    path = write_bag(tmp_path / "a", make_messages(), compression_mode=CompressionMode.STORAGE)
    assert_read_completely(path)
    content = (file := get_storage_file(path)).read_bytes()
    (summary_offset,) = struct.unpack("<Q", content[-28:-20])
    file.write_bytes(content[:summary_offset] + bytes(4096))  # a power cut can leave zeros
    observations, skipped = read_bag(path)
    assert_complete(observations)
    assert "truncated or damaged" in skipped


@pytest.mark.parametrize("storage", STORAGES)
def test_truncated_bag_is_recovered(tmp_path, storage):
    path = write_bag(tmp_path / "a", make_messages(), storage)
    truncate_file(get_storage_file(path), 0.75)
    assert_start_is_recovered(path)


def test_write_ahead_log_is_read(tmp_path):
    file = get_storage_file(write_bag(tmp_path / "a", make_messages(), StoragePlugin.SQLITE3))
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        rows = database.execute("SELECT * FROM messages").fetchall()
        database.execute("DELETE FROM messages")
        database.execute("PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        crashed = shutil.copytree(file.parent, tmp_path / "crashed")
    assert_read_completely(crashed)


def test_split_bag_shares_calibration_and_names_its_empty_file(tmp_path):
    messages, split_ns = make_messages(), START_NS + 3 * PERIOD_NS
    parts = [m for m in messages if m[1] < split_ns], [m for m in messages if m[1] >= split_ns]
    (directory := tmp_path / "run").mkdir()
    for index, part in zip((9, 10), parts, strict=True):
        file = get_storage_file(write_bag(tmp_path / str(index), part))
        file.rename(directory / f"run_{index}.mcap")
    assert_read_completely(*sorted(directory.iterdir()))  # in a shell wildcard's order
    (directory / "run_11.mcap").touch()
    observations, skipped = read_bag(directory)
    assert_complete(observations)
    assert "run_11.mcap" in skipped


def test_bag_without_images_names_its_message_types(tmp_path):
    path = write_bag(tmp_path / "a", [entry for entry in make_messages() if entry[0] == "/odom"])
    with pytest.raises(EqaError, match=r"no Image or CompressedImage.*nav_msgs/msg/Odometry"):
        read_bag(path)


def test_one_of_a_cameras_image_topics_is_selected(tmp_path):
    messages = make_messages()
    mono = [("/camera/color/image_mono", *m[1:]) for m in messages if m[0] == COLOR_TOPIC]
    assert_read_completely(write_bag(tmp_path / "a", messages + mono[:1]))


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_images_are_demosaiced(tmp_path, pattern):
    levels = {"r": 200, "g": 100, "b": 20}
    mosaic = np.tile(np.uint8([levels[name] for name in pattern]).reshape(2, 2), (4, 4))
    fields = 8, 8, f"bayer_{pattern}8", 0, 8, mosaic.ravel()
    image = bag._make_message("sensor_msgs/Image", bag._make_header(1, "optical"), *fields)
    (observation,), _ = read_bag(write_bag(tmp_path / "a", [("/image_raw", 1, image)]))
    assert observation.color.pixels[4, 4].tolist() == [200, 100, 20]
