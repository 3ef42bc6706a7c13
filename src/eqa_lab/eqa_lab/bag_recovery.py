"""Scans MCAP and ROS 1 files record by record. Their index is written last, so a crash loses it."""

import bz2
import heapq
import io
import struct
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from typing import BinaryIO, NamedTuple

import lz4.frame
import zstandard

MCAP_FOOTER, MCAP_SCHEMA, MCAP_CHANNEL, MCAP_MESSAGE, MCAP_CHUNK = 2, 3, 4, 5, 6
ROS1_MESSAGE, ROS1_CHUNK, ROS1_CONNECTION = b"\2", b"\5", b"\7"
MAX_RECORD_BYTES = 2**30
# Streaming decompressors, which return the start of a truncated chunk.
DECOMPRESSORS = {
    "zstd": lambda: zstandard.ZstdDecompressor().decompressobj(),
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}
PARSING_ERRORS = (
    *(EOFError, KeyError, ValueError, struct.error),
    *(OSError, RuntimeError, zstandard.ZstdError),  # of bz2, lz4 and zstd
)


class Channel(NamedTuple):
    topic: str
    message_type: str
    encoding: str  # "cdr", "ros1" or another serialization format


class RawMessage(NamedTuple):
    channel: Channel
    receive_ns: int
    content: bytes


class _Record(NamedTuple):
    """A top-level record that holds messages."""

    start_ns: int
    offset: int
    channels: frozenset[Channel]


class _Scanner(ABC):
    """Indexes a file in one pass, and then reads only the records that a caller needs."""

    MAGIC: bytes

    def __init__(self, file: BinaryIO) -> None:
        self.message_counts: Counter[Channel] = Counter()
        self.is_damaged = False
        self._file, self._is_closed = file, False  # closed: the recorder finished the file
        self._channels: dict[int, Channel] = {}
        self._records: list[_Record] = []
        offset, file_size = len(self.MAGIC), file.seek(0, io.SEEK_END)
        while offset < file_size:
            messages = self._read_messages_at(offset)
            if messages:
                channels = [message.channel for message in messages]
                start_ns = min(message.receive_ns for message in messages)
                self._records.append(_Record(start_ns, offset, frozenset(channels)))
                self.message_counts.update(channels)
            offset = file.tell()
        self._records.sort(key=lambda record: record.start_ns)
        self.is_damaged |= not self._is_closed

    def read_messages(self, channels: Collection[Channel]) -> Iterator[RawMessage]:
        """Yield the messages of `channels` in order of receive time, even if records overlap."""
        pending: list[tuple[int, int, int, RawMessage]] = []
        for record in self._records:
            while pending and pending[0][0] < record.start_ns:
                yield heapq.heappop(pending)[-1]
            if not record.channels.isdisjoint(channels):
                for index, message in enumerate(self._read_messages_at(record.offset)):
                    if message.channel in channels:
                        heapq.heappush(pending, (message.receive_ns, record.offset, index, message))
        yield from (entry[-1] for entry in sorted(pending))

    def _read_messages_at(self, offset: int) -> list[RawMessage]:
        """Return the messages of the record at `offset`, up to the first damaged one."""
        messages: list[RawMessage] = []
        self._file.seek(offset)
        try:
            for message in self._parse_record(self._file):
                messages.append(message)
        except PARSING_ERRORS:
            self.is_damaged = True
        return messages

    def _parse_chunk(self, content: bytes, compression: str) -> Iterator[RawMessage]:
        if compression not in ("", "none"):
            content = DECOMPRESSORS[compression]().decompress(content)
        chunk = io.BytesIO(content)
        while chunk.tell() < len(content):
            yield from self._parse_record(chunk)

    @abstractmethod
    def _parse_record(self, stream: BinaryIO) -> Iterator[RawMessage]:
        """Yield the messages of the next record of `stream`, and store its definitions."""


class McapScanner(_Scanner):
    """See https://mcap.dev/spec."""

    MAGIC = b"\x89MCAP0\r\n"

    def __init__(self, file: BinaryIO) -> None:
        self._schema_names: dict[int, str] = {}
        super().__init__(file)

    def _parse_record(self, stream: BinaryIO) -> Iterator[RawMessage]:
        opcode, size = _unpack(stream, "<BQ")
        if opcode == 0 or size > MAX_RECORD_BYTES:  # zeros or noise: no later boundary is known
            stream.seek(0, io.SEEK_END)
            raise EOFError
        content = stream.read(size)
        record = io.BytesIO(content)
        if opcode == MCAP_CHUNK and stream is self._file:
            record.seek(28)  # the time range, the uncompressed size and the checksum
            compression = _read_field(record).decode()
            yield from self._parse_chunk(record.read(*_unpack(record, "<Q")), compression)
        elif len(content) < size:
            raise EOFError
        elif opcode == MCAP_MESSAGE:
            channel_id, _, receive_ns, _ = _unpack(record, "<HIQQ")
            yield RawMessage(self._channels[channel_id], receive_ns, record.read())
        elif opcode == MCAP_SCHEMA:
            (schema_id,) = _unpack(record, "<H")
            self._schema_names[schema_id] = _read_field(record).decode()
        elif opcode == MCAP_CHANNEL:
            channel_id, schema_id = _unpack(record, "<HH")
            topic, encoding = _read_field(record).decode(), _read_field(record).decode()
            message_type = self._schema_names.get(schema_id, "")
            self._channels[channel_id] = Channel(topic, message_type, encoding)
        elif opcode == MCAP_FOOTER:
            self._is_closed = True
            stream.seek(0, io.SEEK_END)


class Ros1Scanner(_Scanner):
    """See https://wiki.ros.org/Bags/Format/2.0."""

    MAGIC = b"#ROSBAG V2.0\n"

    def _parse_record(self, stream: BinaryIO) -> Iterator[RawMessage]:
        try:
            header = _parse_ros1_header(_read_field(stream))
            opcode, (size,) = header["op"], _unpack(stream, "<I")
        except PARSING_ERRORS:  # no later boundary is known
            stream.seek(0, io.SEEK_END)
            raise
        if opcode == ROS1_CHUNK and stream is self._file:
            # The size of a chunk is 0 until the recorder finishes it.
            content = stream.read(min(size, MAX_RECORD_BYTES) or MAX_RECORD_BYTES)
            yield from self._parse_chunk(content, header["compression"].decode())
            return
        content = _read_exactly(stream, size)
        if opcode == ROS1_MESSAGE:
            seconds, nanoseconds = struct.unpack("<II", header["time"])
            channel = self._channels[int.from_bytes(header["conn"], "little")]
            yield RawMessage(channel, seconds * 10**9 + nanoseconds, content)
        elif opcode == ROS1_CONNECTION:
            message_type = _parse_ros1_header(content)["type"].decode().replace("/", "/msg/")
            channel = Channel(header["topic"].decode(), message_type, "ros1")
            self._channels[int.from_bytes(header["conn"], "little")] = channel


def _parse_ros1_header(content: bytes) -> dict[str, bytes]:
    stream, fields = io.BytesIO(content), {}
    while stream.tell() < len(content):
        name, _, value = _read_field(stream).partition(b"=")
        fields[name.decode()] = value
    return fields


def _unpack(stream: BinaryIO, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))


def _read_field(stream: BinaryIO) -> bytes:
    return _read_exactly(stream, *_unpack(stream, "<I"))


def _read_exactly(stream: BinaryIO, size: int) -> bytes:
    content = stream.read(min(size, MAX_RECORD_BYTES))
    if len(content) < size:
        raise EOFError
    return content
