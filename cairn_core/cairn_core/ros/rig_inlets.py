"""The subscriptions to a rig's topics, and what to say of one that is silent."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from sensor_msgs.msg import CompressedImage, FluidPressure, Image, NavSatFix

from cairn_core.ros import parameters
from cairn_core.ros.calibration_inlet import CalibrationInlet
from cairn_core.ros.depth_inlet import DepthInlet
from cairn_core.ros.imu_inlet import ImuInlet
from cairn_core.ros.inlet import Inlet
from cairn_core.ros.running import CairnNode

PATIENCE_S = 3.0  # before silence or missing calibration is reported
FRAME_QUEUE = 30  # frames that may wait for a busy tracker; beyond that the oldest are dropped
_SLOW_QUEUE, _ODOMETRY_QUEUE = 500, 1000


class RigInlets:
    def __init__(self, node: CairnNode, on_message: Callable[[Inlet, Any], None]):
        """`on_message` gets all but the depth camera's messages; for the IMU's, their samples."""
        self._node, names = node, partial(parameters.rig_topics, node)

        def inlet(topics: list[str], kinds: list[Any], depth: int) -> Inlet:
            made: Inlet = Inlet(node, topics, kinds, depth, lambda message: on_message(made, message))
            return made

        images = [name + transport for name in names("image") for transport in ("", "/compressed")]
        self.image = inlet(images, [Image, CompressedImage], FRAME_QUEUE)
        self.imu: ImuInlet = ImuInlet(node, names("imu"), lambda sample: on_message(self.imu, sample))
        self.odometry = inlet([node.resolve_topic_name("odometry_in")], [Odometry], _ODOMETRY_QUEUE)
        self.pressure = inlet(names("pressure"), [FluidPressure], _SLOW_QUEUE)
        self.gnss = inlet(names("gnss"), [NavSatFix], _SLOW_QUEUE)
        self.depth, self.calibration = DepthInlet(node), CalibrationInlet(node, names("image"))
        # The inlet that frames wait for. To remap `odometry_in` is to ask for outside poses.
        self.motion = self.odometry if parameters.remapped(node, "odometry_in") else self.imu
        self.replayed = False  # a replay is silent while it waits for the nodes, and speaks for itself
        self._samples = (self.imu, self.odometry, self.pressure, self.gnss)
        for each in self._samples:
            each.gate.open = False
        self._heard = {each: (0, time.monotonic()) for each in (self.image, self.motion, self.depth.images)}

    def connect(self) -> None:
        namespace = self._node.get_namespace()
        if not self.replayed and ("replay", namespace) in self._node.get_node_names_and_namespaces():
            self.replayed = True  # so a live rig that the settings name is not listened to
            for inlet in (*self._samples, self.image, self.depth, self.calibration.info):
                inlet.confine(f"{namespace}/")
        self.depth.connect()
        for inlet in (*self._samples, self.image):
            inlet.connect()

    def drain(self) -> None:
        """Take all the samples that have come."""
        for inlet in self._samples:
            inlet.drain()

    def counts(self) -> dict[str, Any]:
        return {
            "images_seen": self.image.received + self.image.lost,
            "imu_received": self.imu.received,
            "imu_lost": self.imu.lost,
            "odometry_received": self.odometry.received,
        }

    def move_by_odometry(self) -> None:
        self.motion, self.imu.gate.open = self.odometry, False
        self._heard[self.odometry] = self.odometry.heard, time.monotonic()

    def silences(self, needs_motion: bool) -> dict[str, str]:
        """By subject: why it is silent, if it has been for a while."""
        silences = {"image": self._silence(self.image, "image")}
        if self.depth.wanted:
            silences["depth"] = self._silence(self.depth.images, "depth_image") or self.depth.trouble()
        if needs_motion:
            silences["motion"] = self._silence(
                self.motion, "imu" if self.motion is self.imu else "odometry_in"
            )
        return silences

    def _silence(self, inlet: Inlet, argument: str) -> str:
        heard, since_s = self._heard[inlet]
        if inlet.heard != heard:
            self._heard[inlet] = inlet.heard, time.monotonic()
        elif time.monotonic() > since_s + PATIENCE_S and not self.replayed:
            return inlet.why_silent(argument)
        return ""
