"""A viewer for the benchmarks: it watches what RViz would, and calls each service that is typed to it."""

import select
import sys
from collections import Counter

import rclpy
from nav_msgs.msg import Odometry
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

_WATCHED = {"odometry": Odometry, "/tf": TFMessage, "cloud": PointCloud2, "view": Image}
_SERVICES = ("pause", "resume", "new_scan", "save")


def main() -> None:
    rclpy.init()
    node, heard = rclpy.create_node("pilot", namespace="cairn"), Counter[str]()
    for topic, kind in _WATCHED.items():
        node.create_subscription(kind, topic, lambda _, *, topic=topic: heard.update([topic]), 5, raw=True)
    clients = {name: node.create_client(Trigger, name) for name in _SERVICES}
    while True:
        rclpy.spin_once(node, timeout_sec=0.1)
        if not select.select([sys.stdin], [], [], 0)[0]:
            continue
        if not (word := sys.stdin.readline().strip()):
            return
        if word in clients:
            reply = clients[word].call_async(Trigger.Request())
            rclpy.spin_until_future_complete(node, reply, timeout_sec=60)
            print(reply.result().message if reply.done() else "No answer.", flush=True)
        else:
            print(*heard, *node.get_node_names(), flush=True)


if __name__ == "__main__":
    main()
