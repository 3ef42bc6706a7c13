"""Reads the messages of a ROS 1 or ROS 2 bag from its storage files.

metadata.yaml is not read: after a crash it is missing, empty or stale, and the files suffice.
"""

import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from eqa_core import EqaError
from eqa_lab.bag_files import BagFile, Channel, open_bag_file
from eqa_lab.source_listing import Source
from eqa_lab.source_options import SourceOptions

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
MAX_MESSAGE_BYTES = 2**29
TYPE_ALIASES = {"tf/msg/tfMessage": "tf2_msgs/msg/TFMessage"}

_get_typestore = cache(get_typestore)


class Bag:
    """The files of one bag, as one sequence of messages. Topics without messages are omitted."""

    def __init__(self, path: Path, files: Sequence[BagFile]) -> None:
        self.path, self._files = path, files
        self.message_types: dict[str, str] = {}  # by topic
        self.message_counts: Counter[str] = Counter()
        self.corrupt_messages: set[tuple[str, int]] = set()  # topic and receive time
        for file in files:
            for channel, count in file.message_counts.items():
                self.message_types[channel.topic] = _get_message_type(channel)
                self.message_counts[channel.topic] += count

    def read_messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Yield (topic, receive time in nanoseconds, message), in order of receive time."""
        for file in self._files:
            channels = {channel for channel in file.message_counts if channel.topic in topics}
            for channel, receive_ns, content in file.read_messages(channels) if channels else ():
                try:
                    message = _deserialize_message(channel, content)
                except (SerdeError, zstandard.ZstdError, ValueError, IndexError):
                    self.corrupt_messages.add((channel.topic, receive_ns))
                else:
                    yield channel.topic, receive_ns, message


@contextmanager
def open_bag(source: Source, options: SourceOptions) -> Iterator[Bag]:
    """Yield the bag in `source`. Afterwards, report its damaged parts to `options`."""
    with ExitStack() as stack:
        files, errors = {}, {}
        for path in source.files:
            try:
                is_compressed = path.suffix.lower() == ".zstd"
                plain_path = _decompress_file(path, stack) if is_compressed else path
                files[path] = open_bag_file(plain_path, stack)
            except (EqaError, zstandard.ZstdError) as error:
                errors[path] = f"is truncated, or is not a ROS bag: {error}"
            except OSError as error:
                errors[path] = f"cannot be read: {error.strerror}."
        for path, cause in errors.items():
            if not files:
                raise EqaError(f"{path} {cause}")
            options.report_skipped(path, f"skipped; it {cause}")
        bag = Bag(source.path, list(files.values()))
        yield bag
        for path, file in files.items():
            if file.is_damaged:
                options.report_skipped(
                    path,
                    "the bag is truncated or damaged; "
                    f"{file.message_counts.total()} messages were recovered.",
                )
        for topic, count in Counter(topic for topic, _ in bag.corrupt_messages).items():
            options.report_skipped(bag.path, f"{count} messages on {topic} are corrupt.")


def _decompress_file(path: Path, stack: ExitStack) -> Path:
    """Return a temporary file with the content of `path`, or as much as a truncated one holds."""
    plain_path = Path(stack.enter_context(TemporaryDirectory()), path.stem)
    with zstandard.open(path) as compressed_file, plain_path.open("wb") as plain_file:
        shutil.copyfileobj(compressed_file, plain_file)
    return plain_path


def _get_message_type(channel: Channel) -> str:
    if channel.encoding not in ("cdr", "ros1"):
        return f"{channel.message_type} as {channel.encoding}"
    package, _, name = channel.message_type.replace("/msg/", "/").partition("/")
    return TYPE_ALIASES.get(f"{package}/msg/{name}", f"{package}/msg/{name}")


def _deserialize_message(channel: Channel, content: bytes | memoryview) -> Any:
    typestore, message_type = _get_typestore(Stores.ROS2_JAZZY), _get_message_type(channel)
    if channel.encoding == "ros1":
        content = typestore.ros1_to_cdr(content, message_type)
    elif content[: len(ZSTD_MAGIC)] == ZSTD_MAGIC:  # rosbag2's compression mode "message"
        content = zstandard.decompress(content, MAX_MESSAGE_BYTES)
    return typestore.deserialize_cdr(content, message_type)
