"""Runs one node as a process."""

import ctypes
import gc
import os
import pkgutil
import signal
import sys
import time
from collections.abc import Callable
from typing import Protocol, runtime_checkable

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.logging import get_logger
from rclpy.signals import SignalHandlerOptions

from eqa_core.errors import EqaError
from eqa_core.ros.node import EqaNode
from eqa_core.ros.parameter_files import read_command_line

# A node processes one small frame at a time; thread pools would only contend with other nodes.
THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENCV_FOR_THREADS_NUM")
SHUTDOWN_GRACE_SECONDS = 0.2
MAX_SHUTDOWN_SECONDS = 3.0  # `ros2 launch` escalates to SIGTERM after 5 s
MIN_SHUTDOWN_SPINS = 30  # under load, the grace period can elapse without any callback
SPIN_TIMEOUT_SECONDS = 0.05  # Python runs a signal handler only between waits
SHUTDOWN_SPIN_TIMEOUT_SECONDS = 0.02
# Freed images leave holes in the heap, which reached 50 MB at 640x480.
SPINS_PER_HEAP_TRIM = 32
# By default, each of these would end the process without cleanup.
TERMINATION_SIGNALS = (
    signal.SIGINT,
    signal.SIGTERM,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGXCPU,
)


@runtime_checkable
class Suspendable(Protocol):
    """A node that must act before Ctrl-Z suspends its process."""

    def prepare_suspend(self) -> None:
        """Called on SIGTSTP, while messages can still be published."""


def run_node(class_name: str, ignore_suspend: bool = False) -> int:
    """Spin "module:Class" until one of TERMINATION_SIGNALS, and return the exit status.

    The class is imported here, once the thread limits and the signal handlers are in place.
    With `ignore_suspend`, the node keeps running after Ctrl-Z.
    """
    for variable in THREAD_VARIABLES:
        os.environ.setdefault(variable, "1")
    # Loading needs no cleanup, and Numba's compiler would suppress an exception.
    _set_signal_handler(lambda *_: os._exit(0))
    if ignore_suspend:
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    try:
        arguments, file_entries = read_command_line(sys.argv)
        _initialize_ros(arguments)
        _spin_until_signal(pkgutil.resolve_name(class_name)(file_entries=file_entries))
    except EqaError as error:
        get_logger(class_name.partition(".")[0]).fatal(str(error))
        return 2
    finally:
        # `ros2 launch` forwards Ctrl-C a second time, after Python has removed its handlers.
        _set_signal_handler(signal.SIG_IGN)
        if rclpy.ok():
            rclpy.shutdown()
        # On a busy CPU, the final collection of torch's objects outlasts launch's 5 s timeout.
        gc.freeze()
    return 0


def _initialize_ros(arguments: list[str]) -> None:
    try:
        # rclpy's own handlers would shut the context down before a running question is ended.
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        cause = str(error).partition(", at ")[0]  # without rcl's source locations
        raise EqaError(f"ROS rejected the arguments or the environment: {cause}") from None


def _spin_until_signal(node: EqaNode) -> None:
    signals: list[int] = []

    def record_signal(signal_number: int, _: object) -> None:
        signals.append(signal_number)

    _set_signal_handler(record_signal)
    if isinstance(node, Suspendable):
        signal.signal(signal.SIGTSTP, record_signal)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    trim_heap, spin_count = ctypes.CDLL(None).malloc_trim, 0
    try:
        while not set(signals).intersection(TERMINATION_SIGNALS):
            if signal.SIGTSTP in signals and isinstance(node, Suspendable):
                node.prepare_suspend()
                _spin_for_grace_period(executor)
                while signal.SIGTSTP in signals:
                    signals.remove(signal.SIGTSTP)
                os.kill(os.getpid(), signal.SIGSTOP)
            executor.spin_once(timeout_sec=SPIN_TIMEOUT_SECONDS)
            if (spin_count := spin_count + 1) % SPINS_PER_HEAP_TRIM == 0:
                trim_heap(0)
    finally:  # also after an exception in a callback
        node.prepare_shutdown()
        deadline = time.monotonic() + MAX_SHUTDOWN_SECONDS
        _spin_for_grace_period(executor)
        while not node.is_ready_to_exit() and time.monotonic() < deadline:
            executor.spin_once(timeout_sec=SHUTDOWN_SPIN_TIMEOUT_SECONDS)
    executor.shutdown()
    node.destroy_node()


def _spin_for_grace_period(executor: SingleThreadedExecutor) -> None:
    deadline = time.monotonic() + SHUTDOWN_GRACE_SECONDS
    for _ in range(MIN_SHUTDOWN_SPINS):
        executor.spin_once(timeout_sec=SHUTDOWN_GRACE_SECONDS / MIN_SHUTDOWN_SPINS)
    while time.monotonic() < deadline:
        executor.spin_once(timeout_sec=SHUTDOWN_SPIN_TIMEOUT_SECONDS)


def _set_signal_handler(handler: Callable[[int, object], object] | signal.Handlers) -> None:
    for signal_number in TERMINATION_SIGNALS:
        is_nohup = (
            signal_number == signal.SIGHUP and signal.getsignal(signal_number) == signal.SIG_IGN
        )
        if not is_nohup:
            signal.signal(signal_number, handler)
