"""The link's own DDS domain, in which the two ends meet and nothing else is offered.

The laptop publishes a wish, the drone answers it with news, and only then comes the next wish. Both topics
are latched, so whichever end returns from an outage or a restart finds the other's last word, and nothing
piles up.
"""

import os
import socket
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import psutil
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import Odometry, Path
from rclpy.client import Client
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import UInt8MultiArray
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from cairn_bringup import SHARE, dds
from cairn_bringup.link import wire
from cairn_core.errors import CairnError, InputError
from cairn_core.ros import qos
from cairn_core.ros.running import CairnNode, run

COMMANDS = ("pause", "resume", "new_scan")
POLL_S = 0.04
SILENT_S = 3.0  # after which the other end counts as away

_DOMAINS = 233
_PEERS = "ROS_STATIC_PEERS"


class Relayed(NamedTuple):
    """A small topic of the drone's. Of each subject, only the newest message crosses."""

    kind: Any
    terms: QoSProfile
    subject: Callable[[Any], tuple] = lambda _: ()
    period_s: float = 0.0


def _children(message: TFMessage) -> tuple:
    return tuple(link.child_frame_id for link in message.transforms)


# In the order in which they are published on the laptop: RViz needs a transform before what it places.
RELAYED = {
    "/tf_static": Relayed(TFMessage, qos.STATIC_TF, _children),
    "/tf": Relayed(TFMessage, qos.STREAM, _children),
    "odometry": Relayed(Odometry, qos.STREAM),
    "path": Relayed(Path, qos.LATEST, period_s=5.0),
    "/diagnostics": Relayed(DiagnosticArray, qos.STREAM, lambda array: tuple(s.name for s in array.status)),
}


def _addresses() -> set[str]:
    running = {name for name, port in psutil.net_if_stats().items() if port.isup}
    ports = (addresses for name, addresses in psutil.net_if_addrs().items() if name in running)
    return {each.address for addresses in ports for each in addresses if each.family == socket.AF_INET}


_FIRST_ADDRESSES = _addresses()  # before ROS starts


class Link:
    def __init__(self, node: Node, says: str, hears: str, on_parcel: Callable[[dict], None], peer: str = ""):
        self.heard_s = -SILENT_S
        self.trouble = ""
        self._on_parcel, self._context = on_parcel, rclpy.Context()
        os.environ[_PEERS] = peer  # ROS reads it now, for this domain alone
        domain = (node.context.get_domain_id() + 1) % _DOMAINS
        self._context.init([], domain_id=domain, initialize_logging=False)
        self.node = rclpy.create_node(
            node.get_name(),
            namespace="/cairn_link",
            context=self._context,
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._mouth = self.node.create_publisher(UInt8MultiArray, says, qos.LATEST)
        self.node.create_subscription(UInt8MultiArray, hears, self._hear, qos.LATEST)
        node.create_timer(1.0, self._follow_network)

    def _follow_network(self) -> None:
        """Fast DDS uses only the addresses that its process began with, and Wi-Fi often comes up later."""
        if self.silent and (new := _addresses() - _FIRST_ADDRESSES):
            raise CairnError(f"The link has a new address, {min(new)}.")  # the launcher restarts it

    @property
    def silent(self) -> bool:
        return time.monotonic() > self.heard_s + SILENT_S

    def say(self, parcel: dict) -> int:
        """Returns its size in bytes."""
        message = UInt8MultiArray()
        message.data.frombytes(wire.pack(parcel))
        self._mouth.publish(message)
        return len(message.data)

    def spin(self, timeout_s: float) -> None:
        self._executor.spin_once(timeout_s)

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()

    def _hear(self, message: UInt8MultiArray) -> None:
        try:
            parcel, self.trouble = wire.unpack(message.data.tobytes()), ""
        except InputError as error:
            self.trouble = str(error)
        else:
            self.heard_s = time.monotonic()
            self._on_parcel(parcel)


def pass_on(client: Client, spin: Callable[[float], None], patience_s: float) -> str:
    """Call a Trigger service, and answer as it does."""
    if not client.service_is_ready():
        raise CairnError("Tracking cannot be reached. Try again when it is back.")
    reply, end_s = client.call_async(Trigger.Request()), time.monotonic() + patience_s
    while not reply.done() and time.monotonic() < end_s:
        spin(POLL_S)
    if not reply.done():
        raise CairnError("Tracking has not answered yet. It may still do as asked: look at its state.")
    if not reply.result().success:
        raise CairnError(reply.result().message)
    return reply.result().message


def run_end(make_node: Callable[[], CairnNode]) -> int:
    os.environ[dds.PROFILE] = str(SHARE / "config/fastdds_link.xml")
    os.environ[dds.RANGE] = "LOCALHOST"  # the laptop calls the drone by its address
    return run(make_node)
