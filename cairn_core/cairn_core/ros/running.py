"""The one way to run a node: its signals, its loop, its diagnostics and its exit code."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

import cv2
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from cairn_core import shared_memory
from cairn_core.errors import CairnError
from cairn_core.interrupts import never_swallowed
from cairn_core.ros import parameters, qos
from cairn_core.terminal import printable

NAMESPACE = "/cairn"
_WAKE_S = 0.25  # a signal is noticed within this time
_signals: list[int] = []


class CairnNode(Node):
    """Every callback runs on the main thread, one at a time, and no signal cuts one short."""

    def __init__(self, name: str):
        super().__init__(name, namespace=NAMESPACE)
        self._said: dict[str, str] = {}
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", qos.STREAM)
        period_s = parameters.declare(self, "diagnostic_updater.period", 1.0, "Seconds between reports.")
        self.create_timer(period_s, self._diagnose)

    @property
    def stopping(self) -> bool:
        return bool(_signals)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """For long work with nothing to commit: here the first signal raises KeyboardInterrupt."""

        def interrupt(number: int, _frame: object) -> None:
            _on_signal(_note_signal)
            _signals.append(number)
            raise KeyboardInterrupt

        _on_signal(interrupt)
        try:
            if self.stopping:
                raise KeyboardInterrupt
            with never_swallowed():
                yield
        except Exception as error:
            if self.stopping and not isinstance(error, CairnError):  # the work was cut off halfway
                raise KeyboardInterrupt from error
            raise
        finally:
            _on_signal(_note_signal)

    def work(self) -> None:
        """What the node does from its start until it is told to stop."""
        while not self.stopping:
            self.spin(_WAKE_S)

    def commit(self) -> None:
        """Called last, however the work ended."""

    def status(self) -> tuple[str, dict[str, Any]]:
        """What is wrong, if anything, and figures for /diagnostics."""
        return "", {}

    def health(self) -> tuple[str, dict[str, Any]]:
        """The status, with what all nodes of a kind add to it."""
        return self.status()

    def spin(self, timeout_s: float) -> None:
        self.executor.spin_once(timeout_s)

    def warn_once(self, sentence: str, subject: str = "") -> None:
        """A subject is spoken of again when its sentence changes. /diagnostics tells what still holds."""
        if sentence and self._said.get(subject or sentence) != sentence:
            self.get_logger().warning(printable(sentence))
        self._said[subject or sentence] = sentence

    def offer(self, name: str, action: Callable[[], str], where: Node | None = None) -> None:
        """A Trigger service. The action returns its reply, or refuses with a CairnError."""

        def answer(_request: Trigger.Request, _response: Trigger.Response) -> Trigger.Response:
            try:
                return Trigger.Response(success=True, message=action())
            except CairnError as error:
                return Trigger.Response(success=False, message=str(error))

        (where or self).create_service(Trigger, name, answer)

    def _diagnose(self) -> None:
        trouble, figures = self.health()
        figures = figures | {"cpu_s": round(time.process_time(), 2)}
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if trouble else DiagnosticStatus.OK,
            name=self.get_fully_qualified_name(),
            message=trouble or "OK",
            hardware_id="cairn",
            values=[KeyValue(key=key, value=str(value)) for key, value in figures.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)


def run(make_node: Callable[[], CairnNode]) -> NoReturn:
    """A node's whole life, and its process's."""
    code = _live(make_node)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Python would take seconds of a busy board to free what numba loaded, and would wait for a job's thread.
    os._exit(code)


def _live(make_node: Callable[[], CairnNode]) -> int:
    cv2.setNumThreads(1)
    _on_signal(_note_signal)
    shared_memory.sweep()
    # With no log file of its own: that would be written on the frames' thread, to a card that may stall.
    arguments = [*sys.argv, "--ros-args", "--disable-external-lib-logs"]
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    executor = SingleThreadedExecutor()
    try:
        node = make_node()
        executor.add_node(node)
        try:
            with suppress(KeyboardInterrupt):
                node.work()
        finally:
            try:
                node.commit()
            finally:
                node.destroy_node()
    except CairnError as error:
        _complain(error)
        return error.exit_code
    finally:
        executor.shutdown()  # left to the garbage collector, it prints a traceback now and then
        rclpy.shutdown()
        _on_signal(signal.SIG_IGN)  # Ctrl-C comes twice: from the terminal, then from the launcher
    return 0


def _note_signal(number: int, _frame: object) -> None:
    _signals.append(number)


def _on_signal(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def _complain(error: CairnError) -> None:
    # Several nodes may meet the same bad input. `cairn launch` collects their messages and shows one.
    if file := os.environ.get("CAIRN_ERROR_FILE"):
        with suppress(OSError):
            Path(file).write_text(str(error))
            return
    print(error, file=sys.stderr)
