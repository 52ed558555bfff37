"""How a node that started late, or fell behind, finds its gap and asks for what fills it."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

from cairn_msgs.srv import GetKeyframes
from rclpy.node import Node
from rclpy.task import Future

from cairn_core.records import KeyframePoses
from cairn_core.ros.convert import keyframe_to_msg
from cairn_core.scan_writer import ScanWriter

_ANSWER_S = 3.0  # a question with no answer by then is asked again
_KEYFRAMES_PER_ANSWER = 8  # sending more would hold up a frame


def stored_keyframes(request: GetKeyframes.Request, writer: ScanWriter | None, scan: int) -> Any:
    """The answer of `get_keyframes`, from the scan that is being written."""
    if not (writer and request.scan in (0, scan)):
        return GetKeyframes.Response()
    keyframes = writer.keyframes(max(request.first, 0), _KEYFRAMES_PER_ANSWER)
    return GetKeyframes.Response(keyframes=[keyframe_to_msg(keyframe) for keyframe in keyframes])


class Asker:
    """A service's client with one question open at a time."""

    def __init__(self, node: Node, kind: Any, service: str, on_answer: Callable[[Any], None]):
        self._client, self._kind, self._on_answer = node.create_client(kind, service), kind, on_answer
        self._open: Future | None = None
        self._asked_s = 0.0

    def ask(self, **request: Any) -> None:
        if self._open and time.monotonic() > self._asked_s + _ANSWER_S:
            self._open = None  # its answer is still welcome
        if not self._open and self._client.service_is_ready():
            self._open, self._asked_s = (
                self._client.call_async(self._kind.Request(**request)),
                time.monotonic(),
            )
            self._open.add_done_callback(self._answered)

    def _answered(self, future: Future) -> None:
        self._open = None
        self._on_answer(future.result())


class Backlog:
    """Messages that name a keyframe, handed out in order, once each, and only when its pose is known."""

    def __init__(self) -> None:
        self.scan = 0
        self.next = 0  # the keyframe to be handed out next
        self._newest = -1  # that any message has named
        self._waiting: deque[Any] = deque()

    @property
    def missing(self) -> int | None:
        """The first keyframe that was skipped, if any was."""
        wanted = self.next + len(self._waiting)
        return wanted if wanted <= self._newest else None

    def add(self, message: Any) -> None:
        """What lies beyond a gap is not kept: it comes again with what fills the gap."""
        if message.key.scan != self.scan:
            self.scan, self._newest = message.key.scan, -1
            self.rewind(0)
        self._newest = max(self._newest, message.key.keyframe)
        if message.key.keyframe == self.next + len(self._waiting):
            self._waiting.append(message)

    def expect(self, poses: KeyframePoses, afresh: bool) -> None:
        """All of the table's keyframes exist, even if no message tells of them. `afresh` forgets the rest."""
        if afresh or poses.scan != self.scan:
            self.scan, self._newest = poses.scan, -1
            self.rewind(0)
        self._newest = max(self._newest, len(poses) - 1)

    def rewind(self, keyframe: int) -> None:
        self.next = keyframe
        self._waiting.clear()

    def take(self, poses: KeyframePoses) -> Any:
        """None if the next is not ready."""
        if not self._waiting or poses.scan != self.scan or self.next >= len(poses):
            return None
        self.next += 1
        return self._waiting.popleft()
