"""Writes ROS 2 bags for tests."""

import struct

import cv2
import numpy as np
from rosbags.rosbag1 import Writer as Ros1Writer
from rosbags.rosbag2 import CompressionFormat, StoragePlugin, Writer

from eqa_lab.report import bag


def make_depth_image(header, millimetres, compressed=False):
    """Return a 16UC1 Image or compressedDepth message of the (H, W) array `millimetres`."""
    pixels = np.rint(millimetres).clip(0, 65535).astype("<u2")
    if compressed:
        content = struct.pack("<iff", 0, 0, 0) + cv2.imencode(".png", pixels)[1].tobytes()
        fields = "16UC1; compressedDepth png", np.frombuffer(content, np.uint8)
        return bag._make_message("sensor_msgs/CompressedImage", header, *fields)
    fields = *pixels.shape, "16UC1", 0, pixels[0].nbytes, pixels.view(np.uint8).ravel()
    return bag._make_message("sensor_msgs/Image", header, *fields)


def _write_messages(writer, messages):
    connections = {}
    with writer:
        for topic, receive_ns, message in sorted(messages, key=lambda entry: entry[1]):
            message_type = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic, message_type, typestore=bag.TYPESTORE
                )
            content = bag.TYPESTORE.serialize_cdr(message, message_type)
            if isinstance(writer, Ros1Writer):
                content = bag.TYPESTORE.cdr_to_ros1(content, message_type)
            writer.write(connections[topic], receive_ns, content)


def write_bag(path, messages, storage=StoragePlugin.MCAP, compression_mode=None):
    """Write (topic, receive time in nanoseconds, message) entries, and return `path`."""
    writer = Writer(path, version=8, storage_plugin=storage)
    if compression_mode:
        writer.set_compression(compression_mode, CompressionFormat.ZSTD)
    _write_messages(writer, messages)
    return path


def write_ros1_bag(path, messages, compression=None):
    """As `write_bag`, for ROS 1, in chunks of about 100 kB."""
    writer = Ros1Writer(path)
    writer.chunk_threshold = 100_000
    if compression:
        writer.set_compression(Ros1Writer.CompressionFormat[compression])
    _write_messages(writer, messages)
    return path
