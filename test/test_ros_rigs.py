"""Rigs and `ros2 bag play`, as they behave on DDS, into Sensors alone; and the reference rig's launch."""

import os
import signal
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from ros_graph import Graph, kill, pid_of, session_members
from diagnostic_msgs.srv import AddDiagnostics
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

import recording_makers as makers
from cairn_bringup import SHARE
from cairn_bringup.recorder.listening import listen
from cairn_bringup.recordings.bag import Bag
from cairn_bringup.recordings.opening import open_recording
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_core import decoding
from cairn_core.calibration import CARRIED_TOPIC
from cairn_core.errors import InputError
from cairn_core.measurements import Frame, ImuSample
from cairn_core.ros.inlet import message_class
from cairn_core.ros.running import CairnNode
from cairn_core.ros.sensors import Sensors
from field_rigs import BEST_EFFORT, LATCHED, RIGS, nothing

STAND_INS = Path(__file__).with_name("stand_ins")


@pytest.fixture
def graph(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(STAND_INS)
    with Graph(tmp_path) as graph:
        yield graph


class Drivers:
    def __init__(self, graph, topics, terms):
        self._graph, self.topics, self._publishers = graph, topics, {}
        for name, messages in topics.items():
            profile = QoSProfile(depth=100)
            if BEST_EFFORT in terms.get(name, ()):
                profile.reliability = ReliabilityPolicy.BEST_EFFORT
            if LATCHED in terms.get(name, ()):
                profile.durability = DurabilityPolicy.TRANSIENT_LOCAL
            kind = message_class(messages[0].__msgtype__)
            self._publishers[name] = graph.node.create_publisher(kind, name, profile)
        graph.until(lambda: all(map(graph.node.count_publishers, topics)))

    def await_readers(self, *names):
        self._graph.until(lambda: all(self._publishers[name].get_subscription_count() for name in names))

    def send(self, *names, messages=None):
        for name in names or self.topics:
            for message in messages or self.topics[name]:
                self._publishers[name].publish(
                    bytes(makers.TYPES.serialize_cdr(message, message.__msgtype__))
                )


class Listener:
    """Sensors in this process, with what it hands to tracking."""

    def __init__(self, graph, *arguments, **parameters):
        words = [*arguments, *(w for key, value in parameters.items() for w in ("-p", f"{key}:={value}"))]

        class InGraph(Node):
            def __init__(self, name, **options):
                super().__init__(name, context=graph.node.context, cli_args=["--ros-args", *words], **options)

        node = type("Tracking", (CairnNode, InGraph), {})("tracking")
        graph.node.executor.add_node(node)
        self.fed = defaultdict(list)
        self.sensors = Sensors(node, lambda _: None, self._feed)

    @property
    def frames(self):
        return len(self.fed[Frame])

    def _feed(self, measurement):
        self.fed[type(measurement)].append(measurement)
        return False


@pytest.mark.parametrize("name", RIGS)
def test_a_rig_needs_only_its_profiles(graph, name):
    rig, lens = RIGS[name], makers.write(graph.folder / "ost.yaml", makers.OST)
    drivers = Drivers(graph, rig.topics, rig.terms)
    listener = Listener(graph, config=rig.config, **{"calibration": lens} if rig.lens_file else {})
    sensors = listener.sensors
    graph.until(lambda: sensors.inlets.imu.offered and sensors.inlets.image.offered)
    drivers.send()
    graph.until(
        lambda: sensors.rig and sensors.inlets.image.received == 4 and len(listener.fed[ImuSample]) == 40
    )
    sensors.flush()
    rig.check(sensors.rig, [m for kind in listener.fed.values() for m in kind], sensors.warnings())


def test_px4_without_its_messages_is_named(graph, monkeypatch):
    rig = RIGS["px4 and usb_cam"]
    Drivers(graph, rig.topics, rig.terms)
    monkeypatch.setitem(sys.modules, "px4_msgs.msg", None)
    imu = Listener(graph, config="px4_dds").sensors.inlets.imu
    graph.until(lambda: imu.offered)
    assert "/fmu/out/sensor_combined cannot be read without px4_msgs" in imu.why_silent("imu")


def test_a_played_bag_that_is_late_bursts_pauses_loops_and_is_followed_by_an_earlier_one(graph, monkeypatch):
    """rosbag2 offers a topic as it was recorded; or, if the bag does not say, reliable and volatile."""
    stamps_ns, image, imu = makers.frame_stamps(25), "/camera/image_raw", "/imu/data_raw"
    topics = makers.rig_topics() | {
        image: [makers.image(makers.picture(), stamp_ns=t) for t in stamps_ns],
        imu: [makers.imu(makers.START_NS + index * 13_000_000) for index in range(100)],
        CARRIED_TOPIC: [makers.make("std_msgs/String", makers.OST)],
    }
    decoded, decode = [], decoding.decode_frame
    monkeypatch.setattr(decoding, "decode_frame", lambda *given: decoded.append(1) or decode(*given))
    listener = Listener(graph, "-r", f"image:={image}", "-r", f"imu:={imu}", use_sim_time="true")
    sensors, player = listener.sensors, Drivers(graph, topics, {imu: {BEST_EFFORT}})
    player.send("/camera/camera_info")  # once, and before tracking has looked at the graph again
    player.await_readers(image, imu)
    player.send(image, imu)
    graph.until(lambda: sensors.inlets.image.received == 25)
    graph.idle(0.6)
    assert not sensors.rig
    player.send("/tf_static", CARRIED_TOPIC)
    graph.until(lambda: sensors.rig)
    assert (listener.frames, len(listener.fed[ImuSample]), sensors.rig.camera.pinhole.fx) == (25, 100, 60)

    player.send()
    graph.until(lambda: sensors.inlets.image.received == 50 and "bag that loops" in sensors.trouble)
    assert (listener.frames, len(decoded), sensors.frames_dropped) == (25, 25, 0)

    earlier = [makers.image(makers.picture(), stamp_ns=t - 10**12) for t in makers.frame_stamps(40)]
    for count, burst in ((70, earlier[:20]), (90, earlier[20:])):
        player.send(image, messages=burst)
        graph.until(lambda count=count: sensors.inlets.image.received == count)
    graph.until(lambda: "loops" not in sensors.trouble)
    assert (listener.frames, sensors.frames_dropped) == (65, 0)
    stamps_ns = [frame.stamp_ns for frame in listener.fed[Frame]]
    assert stamps_ns == sorted(set(stamps_ns)) and "back by 17 minutes" in sensors.warnings()[0]


def test_listening_finds_the_rig_and_what_is_silent(graph, monkeypatch):
    rig, image = RIGS["mavros and camera_ros in NV21"], "/camera/image_raw"
    drivers = Drivers(graph, rig.topics, rig.terms)
    monkeypatch.setenv("ROS_DOMAIN_ID", str(graph.domain))
    drivers.send("/tf_static")

    def stream(_elapsed_s=None):
        drivers.send(image, "/camera/image_raw/compressed", "/mavros/imu/data_raw")

    graph.node.create_timer(0.1, stream)
    clock = SimpleNamespace(sleep=graph.idle, monotonic=time.monotonic)  # the drivers run while it waits
    monkeypatch.setattr("cairn_bringup.recorder.listening.time", clock)
    ticks = []
    with listen(1.0, tick=ticks.append) as heard:
        assert {topic.name for topic in heard.counts} == {image, "/mavros/imu/data_raw", "/tf_static"}
        assert {topic.name for topic in (*heard.counts, *heard.silent)} == set(rig.topics)
        assert ticks and (heard.bag / "metadata.yaml").exists()
    assert not heard.bag.exists()


def test_a_card_that_is_too_full_to_begin_leaves_no_bag_and_says_why(graph):
    process = graph.launch("record", "bag:=flight", "spare_gb:=1e6")
    assert graph.exit_code(process) == 2
    assert "left for the scan. Free some space" in process.said()
    assert not (graph.folder / "flight").exists()


def whole_messages(bag):
    with suppress(InputError), Bag(bag) as opened:
        return sum(opened.counts.values())
    return 0


def install_drivers(prefix):
    """Programs that note how they were started, where colcon would put them."""
    for package, name in (("camera_ros", "camera_node"), ("mavros", "mavros_node")):
        makers.write(prefix / "share/ament_index/resource_index/packages" / package, "")
        script = f'#!/bin/bash\necho "$FASTRTPS_DEFAULT_PROFILES_FILE $*" > {name}.started\n'
        script += f'cp "${{@: -1}}" {name}.yaml\nexec sleep 600\n'
        makers.write(prefix / "lib" / package / name, script).chmod(0o755)


def test_the_reference_rig_asks_for_its_imu_and_records_through_a_pulled_battery(graph, monkeypatch):
    rig, out = RIGS["mavros and camera_ros in JPEG"], graph.folder / "scan"
    install_drivers(graph.folder / "install")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(graph.folder / "install"), os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(STAND_INS), os.pathsep)
    asked = []

    def ardupilot(request, reply):
        asked.append(request.load_namespace)
        reply.success = not request.load_namespace.startswith("105")
        return reply

    graph.node.create_service(AddDiagnostics, "/mavros/set_message_interval", ardupilot)
    drivers, image = Drivers(graph, rig.topics, rig.terms), "/camera/image_raw/compressed"
    lens = makers.write(graph.folder / "rig.yaml", makers.OST)
    makers.write(out / "bag/kept", "the first battery's")
    process = graph.launch("pi5", "out:=scan", "map:=false", "calibration:=rig.yaml")
    graph.until(lambda: asked.count("27 200.0") == 2)  # it stayed slow, so it was asked for again
    assert {"105 200.0", "24 5.0", "29 10.0"} < set(asked)
    drivers.await_readers(*(name for name in rig.topics if not name.endswith(("/data", "diff_pressure"))))
    drivers.send(image, messages=[nothing()])
    drivers.send()
    graph.until(lambda: whole_messages(out / "bag-2") == 52)
    kill(pid_of(process, "recorder"))
    lens.unlink()
    process.send_signal(signal.SIGINT)
    assert graph.exit_code(process) == 0 and not session_members(process), process.said()
    recording = open_recording(out / "bag-2", [], None, ReadingSettings())
    measurements = list(recording.measurements())
    rig.check(recording.rig, measurements, recording.warnings[1:])
    assert "cut off" in recording.warnings[0] and (out / "bag/kept").exists()

    def started(name):
        given = yaml.safe_load((graph.folder / f"{name}.yaml").read_text())["/**"]["ros__parameters"]
        return (graph.folder / f"{name}.started").read_text(), given

    (camera, controls), (mavros, link) = started("camera_node"), started("mavros_node")
    assert camera.startswith(str(SHARE / "config/fastdds")) and mavros.startswith(camera.split()[0])
    assert "__ns:=/mavros" in mavros and "__node" not in mavros
    assert (controls["sensor_mode"], controls["orientation"], controls["AfMode"]) == ("2304:1296", 0, 0)
    assert (link["fcu_url"], repr(link["timesync_rate"])) == ("/dev/ttyAMA0:921600", "10.0")
