"""What the DDS profiles do on a real network."""

import os
import subprocess
import sys

import pytest
from ros_graph import PATIENCE_S

from cairn_bringup import SHARE
from cairn_bringup.restarts import Restarts
from common.two_machines import TwoMachines, may_split

VIEWER = """
import sys, rclpy
from sensor_msgs.msg import Image
rclpy.init()
node = rclpy.create_node("viewer")
node.create_subscription(Image, "view", lambda _: print("Seen.", flush=True), 5, raw=True)
rclpy.spin(node)
"""
PUBLISHER = """
import os, rclpy
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image
rclpy.init()
node = rclpy.create_node("publisher")
view, image = node.create_publisher(Image, "view", 2), Image()
image.data.frombytes(bytes(500_000))
while not view.get_subscription_count():
    rclpy.spin_once(node, timeout_sec=0.05)
"""
FLOOD = """
print("Matched.", flush=True)
input()
for _ in range(200):
    view.publish(serialize_message(image))
os._exit(0)
"""
TRICKLE = """
while True:
    view.publish(Image())
    rclpy.spin_once(node, timeout_sec=0.05)
"""
LINK_END = """
import rclpy
from cairn_bringup.link.ros import Link
rclpy.init()
node = rclpy.create_node("end")
link = Link(node, *{topics}, lambda _: print("Heard.", flush=True), "{peer}")
print("Open.", flush=True)
while True:
    link.say({{}})
    link.spin(0.05)
    rclpy.spin_once(node, timeout_sec=0.05)
"""


@pytest.fixture
def link(tmp_path):
    if not may_split():
        pytest.skip("network namespaces take root")
    with TwoMachines(tmp_path) as link:
        yield link


@pytest.fixture
def start():
    def start(machine, script, discovery, profile=None):
        environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": discovery}
        environment["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(SHARE / "config" / profile) if profile else ""
        command = [*machine.inside, "timeout", str(PATIENCE_S), sys.executable, "-c", script]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, env=environment, **pipes))
        return processes[-1]

    processes = []
    yield start
    for process in processes:
        process.terminate()
        process.communicate()


def test_a_viewer_on_a_slow_link_holds_up_no_publisher(link, start):
    start(link.laptop, VIEWER, "SUBNET", "fastdds.xml")
    publisher = start(link.drone, PUBLISHER + FLOOD, "SUBNET", "fastdds.xml")
    assert publisher.stdout.readline() == "Matched.\n"
    link.throttle(kbit_s=8)  # a publisher that waited for it would take a day
    publisher.communicate("\n")
    assert publisher.returncode == 0


def test_a_graph_that_is_closed_to_the_network_still_hears_a_driver_with_default_settings(link, start):
    viewer = start(link.drone, VIEWER, "SYSTEM_DEFAULT", "fastdds_loopback.xml")
    start(link.drone, PUBLISHER + TRICKLE, "SUBNET")
    assert viewer.stdout.readline() == "Seen.\n"


def test_a_split_graph_meets_over_a_network_that_comes_up_later(link, start):
    ends = {link.drone: (("news", "wish"), ""), link.laptop: (("wish", "news"), link.drone.address)}
    for machine in ends:
        machine.run("ip address flush dev radio")

    def start_ends():
        scripts = [LINK_END.format(topics=topics, peer=peer) for topics, peer in ends.values()]
        running = [start(*pair, "LOCALHOST", "fastdds_link.xml") for pair in zip(ends, scripts, strict=True)]
        assert [end.stdout.readline() for end in running] == ["Open.\n"] * 2
        return running

    early = start_ends()
    for machine in ends:
        machine.run(f"ip address add {machine.address}/24 dev radio")
    assert [Restarts().judge("air_node", end.wait(), []) for end in early] == ["restart"] * 2
    assert [end.stdout.readline() for end in start_ends()] == ["Heard.\n"] * 2
