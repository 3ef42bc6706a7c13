"""The latest value of each part of the page, passed from the ROS thread to the server's."""

import json
import threading
from collections.abc import Callable
from functools import cache

Serializer = Callable[[], str]


class LiveState:
    """Keeps no history, so that a slow browser skips values and delays nobody else."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._serializers: dict[str, Serializer] = {}
        self._listeners: set[Callable[[], object]] = set()

    @property
    def viewer_count(self) -> int:
        return len(self._listeners)

    def set_value(self, key: str, value: object) -> None:
        """Replace `key` by the JSON-serialisable `value`."""
        self.set_lazy_value(key, lambda: value)

    def set_lazy_value(self, key: str, compute_value: Callable[[], object]) -> None:
        """Replace `key`. `compute_value` runs in another thread, and only if the value is sent."""
        with self._lock:
            self._serializers[key] = cache(lambda: json.dumps(compute_value(), allow_nan=False))
            for listener in self._listeners:
                listener()

    def add_listener(self, listener: Callable[[], object]) -> None:
        """Call `listener` after each change, in the thread that made it."""
        with self._lock:
            self._listeners.add(listener)

    def remove_listener(self, listener: Callable[[], object]) -> None:
        with self._lock:
            self._listeners.discard(listener)

    def serialize_changes(self, sent: dict[str, Serializer]) -> str:
        """Return a JSON object of the values that differ from `sent`, and update `sent`."""
        with self._lock:
            changes = {
                key: new for key, new in self._serializers.items() if sent.get(key) is not new
            }
        sent |= changes
        members = (f"{json.dumps(key)}:{serialize()}" for key, serialize in changes.items())
        return f"{{{','.join(members)}}}"
