"""The topics of fusion's that are for people to look at."""

from rclpy.node import Node
from sensor_msgs.msg import PointCloud2

from cairn_core.records import KeyframePoses
from cairn_core.ros import parameters, qos
from cairn_core.ros.standard import cloud_to_msg, header
from cairn_fusion.fusion import Fusion


class Displays:
    def __init__(self, node: Node):
        self.stale = False  # the map has changed since they were sent
        self._map_frame = parameters.frame(node, "map")
        self._cloud = node.create_publisher(PointCloud2, "cloud", qos.LATEST)

    def send(self, fusion: Fusion, poses: KeyframePoses, stamp_ns: int, unwatched: bool = False) -> None:
        """With `unwatched` even if nobody subscribes, for whoever comes later."""
        if self.stale and (unwatched or self._cloud.get_subscription_count()):
            if len(surfels := fusion.cloud()):
                self._cloud.publish(cloud_to_msg(header(stamp_ns, self._map_frame), surfels))
            self.stale = False
