"""A subscription to one of the rig's topics, in whatever type and quality of service the rig offers."""

import importlib
import re
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription


class _Gate(ReentrantCallbackGroup):
    """The executor does not wake for a subscription while its gate is shut."""

    open = True

    def can_execute(self, _entity: object) -> bool:
        return self.open


def message_class(msgtype: str) -> Any:
    """Raises ImportError if its package is not installed."""
    module, _, name = msgtype.replace("/", ".").rpartition(".")
    return getattr(importlib.import_module(module), name)


def info_beside(image_topic: str) -> str:
    return re.sub(r"/[^/]*(/compressed(Depth)?)?$", "", image_topic, count=1) + "/camera_info"


class Inlet:
    """Reliable where the publisher is, since best effort loses most large images; else best effort.

    Waking the executor costs many times what reading a small message does. So while `gate.open` is false,
    messages wait in the subscription's queue until `drain`.
    """

    def __init__(
        self,
        node: Node,
        topics: Sequence[str],
        kinds: Sequence[Any],
        depth: int,
        callback: Callable[[Any], None],
        raw: bool = False,
    ):
        """Of the topics, which are full names, the first that has a publisher is taken."""
        self.topic, self.gate = topics[0], _Gate()
        self.received = self.lost = 0
        self.arrival_ns = 0  # of the newest message, on the system's clock
        self._node, self._topics, self._depth, self._callback, self._raw = node, topics, depth, callback, raw
        self._kinds = {f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}": kind for kind in kinds}
        self._subscription: Subscription | None = None
        self._terms: tuple | None = None
        self._sequence: int | None = None

    @property
    def offered(self) -> bool:
        """Whether `connect` has ever found a publisher."""
        return self._terms is not None

    def remapped_from(self, name: str) -> bool:
        return self._topics[0] != self._node.resolve_topic_name(name, only_expand=True)

    def connect(self) -> None:
        """Look in the graph, and subscribe if what it offers is new."""
        for topic in self._topics:
            offers = [
                p for p in self._node.get_publishers_info_by_topic(topic) if p.topic_type in self._kinds
            ]
            if offers:
                reliable = all(p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in offers)
                latched = all(p.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for p in offers)
                terms = topic, offers[0].topic_type, reliable, latched
                if terms != self._terms or not self._subscription:
                    self._terms = terms
                    self._subscribe(*terms)
                return

    def drain(self) -> None:
        if subscription := self._subscription:
            with subscription.handle:
                while taken := subscription.handle.take_message(subscription.msg_type, self._raw):
                    self._receive(*taken)

    def close(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._sequence = None

    def why_silent(self, argument: str) -> str:
        if self._node.count_publishers(self.topic) and self._subscription:
            return f"{self.topic} has a publisher but is silent. Check that its driver is streaming."
        if self.received:
            return f"{self.topic} has stopped. Start its driver again."
        others = [
            f"{argument}:={name}"
            for name, types in self._node.get_topic_names_and_types()
            if self._kinds.keys() & types
            and name != self.topic
            and not name.startswith(self._node.get_namespace() + "/")
        ]
        remedy = (
            f"Try {' or '.join(others)}" if others else f"Start its driver, and name it with {argument}:="
        )
        kinds = " or ".join(kind.__name__ for kind in self._kinds.values())
        return f"Nothing publishes {kinds} on {self.topic}. {remedy}"

    def _subscribe(self, topic: str, kind: str, reliable: bool, latched: bool) -> None:
        self.drain()
        self.close()
        terms = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self.topic = topic
        self._subscription = self._node.create_subscription(
            self._kinds[kind], topic, self._receive, terms, callback_group=self.gate, raw=self._raw
        )

    def _receive(self, message: Any, info: dict) -> None:
        sequence = info["publication_sequence_number"]  # None where the middleware does not count
        if sequence and self._sequence:
            self.lost += max(sequence - self._sequence - 1, 0)
        self._sequence = sequence
        self.received += 1
        self.arrival_ns = info["received_timestamp"]
        self._callback(message)
