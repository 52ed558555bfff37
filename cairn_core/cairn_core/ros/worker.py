"""Runs a stage's slow jobs on a thread, one at a time, and hands their results back on the node's."""

import traceback
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from rclpy.node import Node


class Worker:
    def __init__(self, node: Node, accept: Callable[[Any], None]):
        self.failure = ""  # of a job since `disown`
        self._node, self._accept = node, accept
        self._thread = ThreadPoolExecutor(1, "job")
        self._open: Future | None = None
        self._wanted = True

    @property
    def busy(self) -> bool:
        return self._open is not None

    def begin(self, job: Callable[[], Any]) -> None:
        self._open, self._wanted = self._thread.submit(job), True

    def disown(self) -> None:
        """The stage was replaced, so the open job's result is to be dropped."""
        self._wanted, self.failure = False, ""

    def collect(self, timeout_s: float = 0.0) -> None:
        """A job that failed is logged, not raised: the flight is worth more than the job."""
        if not self._open or not wait([self._open], timeout_s).done:
            return
        job, self._open = self._open, None
        if error := job.exception():
            self._node.get_logger().error("".join(traceback.format_exception(error)))
            self.failure = repr(error) if self._wanted else ""
        elif self._wanted:
            self._accept(job.result())
