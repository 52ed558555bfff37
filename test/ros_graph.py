"""Real nodes in their own processes, and a node in this one that watches them and plays the rig."""

import importlib.util
import os
import platform
import signal
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest

from cairn_bringup.recordings.bag import Bag

# Where the wheels exist, a missing rclpy is a broken install and must fail, not skip.
if platform.machine() != "x86_64" and not importlib.util.find_spec("rclpy"):
    pytest.skip("ROS 2 is not installed", allow_module_level=True)

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from cairn_core import shared_memory
from cairn_core.ros import qos
from common.launches import PATIENCE_S, pid_of, session_members

__all__ = ["OFTEN", "PATIENCE_S", "Graph", "PlayedRig", "kill", "pid_of", "session_members"]

OFTEN = ("-p", "diagnostic_updater.period:=0.1")  # most waits are for a report
_FIGURES = {"sensor_msgs/msg/Imu": "imu_received", "nav_msgs/msg/Odometry": "odometry_received"}


def _claim_domain():
    """One that no other test has, and the lock that says so. The next is left free, for a split graph."""
    for number in range(os.getpid(), os.getpid() + 49):
        domain = 2 + 2 * (number % 49)
        lock = socket.socket(socket.AF_UNIX)
        with suppress(OSError):
            lock.bind(f"\0cairn-test-domain-{domain}")  # a name that ends with its process
            return domain, lock
        lock.close()
    pytest.fail("every DDS domain is taken")


class Graph:
    """A DDS domain to itself. Whatever was started in it is stopped when it is left."""

    def __init__(self, folder):
        self.folder, (self.domain, self._claim) = folder, _claim_domain()
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, domain_id=self.domain)
        self.node = rclpy.create_node("probe", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self.processes, self.reports = [], defaultdict(dict)
        self._late_kernels, self._clients = set(), {}
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 100)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for process in self.processes:
            if process.poll() is None:
                process.send_signal(signal.SIGCONT)
                process.terminate()
        for process in self.processes:
            process.wait(60)
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()
        self._claim.close()
        shared_memory.sweep()
        assert failure or not self._late_kernels, f"Compiled or loaded in flight: {self._late_kernels}"

    def start(self, *command, stdin=None):
        log = self.folder / f"{len(self.processes)}.log"
        environment = os.environ | {
            "ROS_DOMAIN_ID": str(self.domain),
            "ROS_LOG_DIR": str(self.folder / "logs"),
        }
        with log.open("w") as file:
            process = subprocess.Popen(
                ["setpriv", "--pdeathsig=TERM", *command],
                cwd=self.folder,
                env=environment,
                stdin=stdin,
                stdout=file,
                stderr=file,
                start_new_session=True,
            )
        process.said = log.read_text
        self.processes.append(process)
        return process

    def launch(self, *arguments):
        return self.start(Path(sys.executable).with_name("cairn"), "launch", *arguments)

    def start_node(self, stage, *ros_arguments):
        return self.start(sys.executable, "-m", f"cairn_{stage}.node", "--ros-args", *OFTEN, *ros_arguments)

    def listen(self, kind, topic, terms=qos.STREAM):
        messages = []
        self.node.create_subscription(kind, topic, lambda message: messages.append(message), terms)
        return messages

    def until(self, condition, may_end=False):
        deadline_s, alive = time.monotonic() + PATIENCE_S, [p for p in self.processes if p.poll() is None]
        while not condition():
            ended = not may_end and any(process.poll() is not None for process in alive)
            if (ended or time.monotonic() > deadline_s) and not condition():
                pytest.fail("\n".join([str(dict(self.reports)), *(p.said() for p in self.processes)]))
            self._executor.spin_once(0.05)

    def idle(self, seconds):
        end_s = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end_s, may_end=True)

    def exit_code(self, process):
        self.until(lambda: process.poll() is not None, may_end=True)
        return process.returncode

    def figure(self, stage, name):
        return float(self.reports[stage].get(name, "nan"))

    def call(self, kind, service, **request):
        if not (client := self._clients.get(service)):
            client = self._clients[service] = self.node.create_client(kind, f"/cairn/{service}")
        self.until(client.service_is_ready)
        self.idle(0.3)  # a server that has not discovered its client drops the reply
        reply = client.call_async(kind.Request(**request))
        self.until(reply.done)
        return reply.result()

    def pause(self):
        """And wait for the disk, for longer than tracking does."""
        self.until(lambda: "The scan is stored" in self.call(Trigger, "pause").message)

    def _on_diagnostics(self, message):
        for status in message.status:
            figures = {value.key: value.value for value in status.values}
            self._late_kernels.update(figures.get("kernels_in_flight", "").split())
            self.reports[status.name.removeprefix("/cairn/")] = figures | {"message": status.message}


class PlayedRig:
    """A bag's topics under their own names and best effort, as drivers publish them."""

    def __init__(self, graph, bag, without=()):
        self._graph, self._publishers, self.sent = graph, {}, defaultdict(int)
        with Bag(bag) as opened:
            topics = [topic for topic in opened.counts if topic.name not in without]
            self.messages = [(topic.name, bytes(cdr)) for topic, _, cdr in opened.messages(topics)]
        self._whole = list(self.messages)
        best_effort = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
        for name, msgtype in topics:
            module, _, kind = msgtype.replace("/", ".").rpartition(".")
            kind = getattr(importlib.import_module(module), kind)
            terms = qos.STATIC_TF if kind is TFMessage else best_effort
            self._publishers[name] = graph.node.create_publisher(kind, name, terms)
        self._cameras = sorted(
            (name for name in self._publishers if "image" in name), key=lambda n: "depth" in n
        )
        self.image = self._cameras[0]
        self._counted = {name: _FIGURES[kind] for name, kind in topics if kind in _FIGURES}

    def connect(self):
        wanted = [self._publishers[name] for name in (*self._cameras, *self._counted)]
        self._graph.until(lambda: all(publisher.get_subscription_count() for publisher in wanted))
        self._graph.idle(2.0)  # best effort loses what is sent before both ends have matched

    def rewind(self):
        """For a tracking node that is about to be replaced. Returns a wait for its successor."""

        def readers():
            topics = self.image, *self._counted
            found = map(self._graph.node.get_subscriptions_info_by_topic, topics)
            return [{bytes(reader.endpoint_gid) for reader in each} for each in found]

        def reconnect():
            self._graph.until(lambda: all(now - then for now, then in zip(readers(), before, strict=True)))
            self.connect()

        before, self.messages = readers(), list(self._whole)
        self.sent.clear()
        return reconnect

    def play(self, frames=None, paced=True):
        """Paced, it waits for tracking after every 25 frames, so that none is dropped on any machine."""
        while self.messages and frames != 0:
            name, cdr = self.messages.pop(0)
            self._publishers[name].publish(cdr)
            self.sent[name] += 1
            if name == self.image:
                frames = frames and frames - 1
                time.sleep(0.01)
                if paced and self.sent[name] % 25 == 0:
                    self.settle()
        if paced:
            self.settle()

    def spoil_next_image(self):
        index = next(index for index, (name, _) in enumerate(self.messages) if name == self.image)
        self.messages[index] = self.image, self.messages[index][1].replace(b"\xff\xd8", b"\0\0")

    def settle(self):
        self._graph.until(
            lambda: (
                self._graph.figure("tracking", "images_seen") == self.sent[self.image]
                and all(
                    self._graph.figure("tracking", n) == self.sent[name] for name, n in self._counted.items()
                )
            )
        )


def kill(pid):
    os.kill(pid, signal.SIGKILL)
