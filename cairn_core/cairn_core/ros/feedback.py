"""What flows back to tracking: each depth frame once, and the model views that it asks for."""

from collections import deque
from collections.abc import Callable, Iterable

from cairn_msgs import msg
from cairn_msgs.srv import GetModelView
from rclpy.node import Node

from cairn_core.records import DepthFrame, Key, ModelView
from cairn_core.ros import qos
from cairn_core.ros.catch_up import Asker
from cairn_core.ros.convert import depth_frame_from_msg, key_from_msg, key_to_msg, model_view_from_msg

_MOST_WANTED = 16  # while fusion does not answer, older wishes are forgotten


class Feedback:
    def __init__(self, node: Node, learn: Callable[[DepthFrame | ModelView], None]):
        self._learn = learn
        self._wanted: deque[Key] = deque(maxlen=_MOST_WANTED)
        self._fusion = Asker(node, GetModelView, "get_model_view", self._on_answer)
        self.follow(None)
        node.create_subscription(msg.DepthFrame, "depth_frame", self._on_depth_frame, qos.KEYFRAMES)

    @property
    def awaited(self) -> int:
        return len(self._wanted)

    def follow(self, scan: int | None) -> None:
        """What belongs to any other scan is ignored."""
        self._scan, self._newest = scan, -1
        self._wanted.clear()

    def want(self, keys: Iterable[Key]) -> None:
        self._wanted.extend(key for key in keys if key not in self._wanted)

    def ask(self) -> None:
        if self._wanted:
            self._fusion.ask(key=key_to_msg(self._wanted[0]))

    def _on_depth_frame(self, message: msg.DepthFrame) -> None:
        if not message.inferred and message.key.scan == self._scan and message.key.keyframe > self._newest:
            self._newest = message.key.keyframe
            self._learn(depth_frame_from_msg(message))

    def _on_answer(self, answer: GetModelView.Response) -> None:
        if answer.ready and (key := key_from_msg(answer.model.key)) in self._wanted:
            self._wanted.remove(key)
            self._learn(model_view_from_msg(answer.model))
            self.ask()
