"""Reads the serialized messages of one storage file of a bag, intact or damaged."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Protocol

from rosbags.rosbag1 import Reader as Ros1Reader
from rosbags.rosbag2.storage_mcap import McapReader

from eqa_core import EqaError
from eqa_lab.bag_recovery import Channel as Channel
from eqa_lab.bag_recovery import McapScanner, RawMessage, Ros1Scanner

SQLITE_MAGIC = b"SQLite format 3\0"


class BagFile(Protocol):
    message_counts: Counter[Channel]
    is_damaged: bool  # some of its content is lost; reading may set it

    def read_messages(self, channels: Collection[Channel]) -> Iterator[RawMessage]:
        """Yield the messages of `channels`, in order of receive time."""


def open_bag_file(path: Path, stack: ExitStack) -> BagFile:
    """Return the reader for the format of `path`, which `stack` closes."""
    file = stack.enter_context(path.open("rb"))
    start = file.read(len(SQLITE_MAGIC))
    if start == SQLITE_MAGIC:
        return _SqliteFile(path, stack)
    if start.startswith(McapScanner.MAGIC):
        return _IndexedFile(McapReader(path), lambda: McapScanner(file), stack)
    if start.startswith(Ros1Scanner.MAGIC):
        return _IndexedFile(Ros1Reader(path), lambda: Ros1Scanner(file), stack)
    raise EqaError("it does not start as an MCAP, SQLite or ROS 1 (version 2.0) file does.")


class _IndexedFile:
    """Reads through the file's index, and scans its records if the index is missing or fails.

    On damaged input rosbags raises the errors of struct, its decompressors and its own assertions.
    """

    def __init__(self, reader: Any, scan_file: Callable[[], BagFile], stack: ExitStack) -> None:
        self._reader, self._scan_file = reader, scan_file
        self._scanner: BagFile | None = None
        self.message_counts: Counter[Channel] = Counter()
        self.is_damaged = False
        try:
            reader.open()
        except Exception:
            self._start_scanner()
            return
        stack.callback(reader.close)
        for connection in reader.connections:
            self.message_counts += {_get_channel(connection): connection.msgcount}
        if isinstance(reader, McapReader) and not any(c.channel_count for c in reader.chunks):
            self._start_scanner()  # it was recorded without chunks, or without message indices

    def read_messages(self, channels: Collection[Channel]) -> Iterator[RawMessage]:
        last_ns = -1
        if self._scanner is None:
            connections = [c for c in self._reader.connections if _get_channel(c) in channels]
            try:
                for connection, last_ns, content in self._reader.messages(connections):
                    yield RawMessage(_get_channel(connection), last_ns, content)
                return
            except Exception:
                self._start_scanner()
        if self._scanner:
            yield from (m for m in self._scanner.read_messages(channels) if m.receive_ns > last_ns)

    def _start_scanner(self) -> None:
        self._scanner = scanner = self._scan_file()
        self.message_counts, self.is_damaged = scanner.message_counts, scanner.is_damaged
        if self.is_damaged and not self.message_counts:
            raise EqaError("it has no complete message.")


def _get_channel(connection: Any) -> Channel:
    encoding = getattr(connection.ext, "serialization_format", "ros1")
    return Channel(connection.topic, connection.msgtype, encoding)


class _SqliteFile:
    """rosbags ignores a write-ahead log, and refuses a truncated database. A crash leaves both."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        log_path = path.with_name(f"{path.name}-wal")
        mode = "mode=ro" if log_path.exists() and log_path.stat().st_size else "immutable=1"
        self._rows: list[tuple[int, int, Channel]] = []  # receive time, row id and channel
        self.is_damaged = False
        try:
            connection = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)
            self._database = stack.enter_context(closing(connection))
            self._read_rows()
        except sqlite3.Error as error:
            if not self._rows:
                raise EqaError(f"{error}.") from None
            self.is_damaged = True
        self._rows.sort()
        self.message_counts = Counter(channel for _, _, channel in self._rows)

    def read_messages(self, channels: Collection[Channel]) -> Iterator[RawMessage]:
        for receive_ns, row_id, channel in self._rows:
            if channel in channels:
                try:
                    query = "SELECT data FROM messages WHERE id = ?"
                    (content,) = self._database.execute(query, (row_id,)).fetchone()
                except (sqlite3.Error, TypeError):
                    self.is_damaged = True
                else:
                    yield RawMessage(channel, receive_ns, content)

    def _read_rows(self) -> None:
        execute = self._database.execute
        execute("PRAGMA writable_schema = ON")  # accept a file shorter than its header declares
        topics = execute("SELECT id, name, type, serialization_format FROM topics")
        channels = {topic_id: Channel(*fields) for topic_id, *fields in topics}
        query = "SELECT timestamp, id, topic_id FROM messages NOT INDEXED"
        for receive_ns, row_id, topic_id in execute(query):
            if topic_id in channels:
                self._rows.append((receive_ns, row_id, channels[topic_id]))
