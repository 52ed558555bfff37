"""A subscription to one of the rig's topics, in whatever type and quality of service the rig offers."""

import importlib
import re
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

_STANDARD = ("sensor_msgs/", "nav_msgs/")
_AT_ONCE_NS = 1_000_000


class Gate(ReentrantCallbackGroup):
    """The executor does not wake for a subscription while its gate is shut."""

    open = True

    def can_execute(self, _entity: object) -> bool:
        return self.open


def message_class(msgtype: str) -> Any:
    """Raises ImportError if its package is not installed."""
    module, _, name = msgtype.replace("/", ".").rpartition(".")
    return getattr(importlib.import_module(module), name)


def no_events() -> SubscriptionEventCallbacks:
    """rclpy's own handlers only log a mismatch, and cost the executor more than their subscription does."""
    return SubscriptionEventCallbacks(use_default_callbacks=False)


def take_all(subscription: Subscription) -> Iterator[tuple[Any, dict]]:
    """The messages that wait, each with what the middleware tells of it."""
    with subscription.handle:
        while taken := subscription.handle.take_message(subscription.msg_type, subscription.raw):
            yield taken


def info_beside(image_topic: str) -> str:
    return re.sub(r"/[^/]*(/compressed(Depth)?)?$", "", image_topic, count=1) + "/camera_info"


def _on_steady_clock(system_ns: int) -> int:
    """Of a moment that has passed; now, if the middleware gives none."""
    while True:
        steady_ns, now_ns = time.monotonic_ns(), time.time_ns()
        if time.monotonic_ns() - steady_ns < _AT_ONCE_NS:  # or the process was put off between the two
            return steady_ns - max(now_ns - (system_ns or now_ns), 0)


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
        """Of the topics, which are full names, the first that has a publisher is taken.

        A kind is a message's class, or its name if its package may not be installed.
        """
        self.topic, self.gate = topics[0], Gate()
        self.msgtype = self.lack = ""  # of the topic that is taken; why one that is offered cannot be
        self.received = self.lost = 0
        self.arrival_ns = 0  # of the newest message, on the system's clock
        self.steady_ns = 0  # the same on a clock that is never set
        self._node, self._topics, self._depth, self._callback, self._raw = node, topics, depth, callback, raw
        self._kinds = [
            kind if isinstance(kind, str) else f"{kind.__module__.partition('.')[0]}/msg/{kind.__name__}"
            for kind in kinds
        ]
        self._subscription: Subscription | None = None
        self._terms: tuple | None = None
        self._sequence: int | None = None

    @property
    def offered(self) -> bool:
        """Whether `connect` has ever found a publisher."""
        return self._terms is not None

    @property
    def heard(self) -> int:
        """A count that stands still while the sensor is silent."""
        return self.received

    def confine(self, prefix: str) -> None:
        """Look only at the topics that begin so, if there are any."""
        self._topics = [topic for topic in self._topics if topic.startswith(prefix)] or self._topics
        if self.topic not in self._topics:
            self.close()
            self.topic, self._terms = self._topics[0], None

    def expect(self, topic: str) -> None:
        """Subscribe before there is a publisher, lest a message that is sent only once be missed."""
        self._subscribe(topic, self._kinds[0], reliable=False, latched=False)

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
        if self._subscription:
            for taken in take_all(self._subscription):
                self._receive(*taken)

    def close(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._sequence = None

    def why_silent(self, argument: str) -> str:
        if self.lack:
            return self.lack
        if self._node.count_publishers(self.topic) and self._subscription:
            return f"{self.topic} has a publisher but is silent. Check that its driver is streaming."
        if self.received:
            return f"{self.topic} has stopped. Start its driver again."
        others = [
            f"{argument}:={name}"
            for name, types in self._node.get_topic_names_and_types()
            if set(self._kinds) & set(types)
            and name != self.topic
            and not name.startswith(self._node.get_namespace() + "/")
        ]
        remedy = (
            f"Try {' or '.join(others)}" if others else f"Start its driver, and name it with {argument}:="
        )
        kinds = " or ".join(kind.rpartition("/")[2] for kind in self._kinds if kind.startswith(_STANDARD))
        return f"Nothing publishes {kinds} on {self.topic}. {remedy}"

    def _subscribe(self, topic: str, kind: str, reliable: bool, latched: bool) -> None:
        try:
            message = message_class(kind)
        except ImportError:
            package = kind.partition("/")[0]
            self.lack = f"{topic} cannot be read without {package}. Build the publisher's, and source it."
            return
        self.drain()
        self.close()
        terms = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self.topic, self.msgtype, self.lack = topic, kind, ""
        self._subscription = self._node.create_subscription(
            message,
            topic,
            self._receive,
            terms,
            callback_group=self.gate,
            raw=self._raw,
            event_callbacks=no_events(),
        )

    def _receive(self, message: Any, info: dict) -> None:
        sequence = info["publication_sequence_number"]  # None where the middleware does not count
        if sequence and self._sequence:
            self.lost += max(sequence - self._sequence - 1, 0)
        self._sequence = sequence
        self.received += 1
        self.arrival_ns = info["received_timestamp"]
        self.steady_ns = max(self.steady_ns, _on_steady_clock(self.arrival_ns))
        self._callback(message)
