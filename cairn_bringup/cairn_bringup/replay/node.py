"""The replay node: plays a bag to the other nodes as its rig would, then finishes their scan."""

import dataclasses
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from tqdm import tqdm

from cairn_bringup.finished_scan import is_finished
from cairn_bringup.finishing import finish
from cairn_bringup.meter import Meter
from cairn_bringup.recordings.bag_calibration import BagCalibration
from cairn_bringup.recordings.bag_source import plain_messages
from cairn_bringup.recordings.opening import open_source
from cairn_bringup.recordings.recording import Recording
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_bringup.recordings.topics import choose_odometry
from cairn_bringup.repeats import NOTHING_NEW, held_spans, within
from cairn_bringup.report import refuse_faulty
from cairn_bringup.summary import summary
from cairn_core.calibration import CARRIED_TOPIC
from cairn_core.errors import CairnError, InputError, NothingMappedError
from cairn_core.imu_decoding import IMU
from cairn_core.outside_odometry import frames_of
from cairn_core.ros import parameters, qos
from cairn_core.ros.convert import time_to_msg
from cairn_core.ros.inlet import message_class
from cairn_core.ros.running import CairnNode, run
from cairn_core.scan import Scan
from cairn_core.scan_file import holds_scan
from cairn_core.scan_writer import newest_scan
from cairn_core.settings import configure, setting

_STAGE_INPUTS = {"keyframe": "depth", "depth_frame": "fusion"}
_SPLIT_INPUTS = {"keyframe_poses": "air"}
_ROLES = ("image", "camera_info", "depth_image", "depth_info", "imu", "pressure", "gnss")
_COUNTS = ("imu_received", "odometry_received", "images_seen", "pending")  # in tracking's diagnostics
_CLOCK_STEP_NS = 20_000_000
_STILL_REPORTS = 4  # of tracking's, with nothing new: the rest of what was sent is lost
_NETWORK_S = 10.0  # its last pass is not worth a longer wait


@dataclasses.dataclass(frozen=True)
class Pace:
    rate: float = setting(1.0, "Seconds of the bag for each second.", (0.01, 100.0))


class ReplayStoppedError(CairnError):
    exit_code = 130


class ReplayNode(CairnNode):
    def __init__(self) -> None:
        super().__init__("replay")
        self.out = parameters.out(self)
        self.split = parameters.declare(self, "split", False, "Whether a laptop makes the live map.")
        self.reports: dict[str, DiagnosticStatus] = {}
        self.rate = configure(Pace, "replay", {"rate": parameters.declare(self, "rate", 1.0, "Speed.")}).rate
        try:
            self.open_bag()
        except InputError as error:
            message = str(error).replace("reading.depth=", "reading.depth_image=")
            raise InputError(re.sub(r"--set reading\.(\w+)=", r"\1:=", message)) from error
        roles = {role: getattr(self.topics, role) for role in _ROLES}
        self.outlets = {
            topic: self.create_publisher(
                message_class(IMU if role == "imu" else topic.msgtype),
                role,
                qos.SAMPLES if role == "imu" else qos.STREAM,
            )
            for role, topic in roles.items()
            if topic
        }
        if self.odometry:
            self.outlets[self.odometry] = self.create_publisher(Odometry, "odometry_in", qos.SAMPLES)
        self.transforms = self.create_publisher(TFMessage, "/tf_static", qos.STATIC_TF)
        if self.calibration.carried:
            files = self.create_publisher(String, CARRIED_TOPIC, qos.STATIC_TF)
            for text in self.calibration.carried:
                files.publish(String(data=text))
        self.clock = self.create_publisher(Clock, "/clock", qos.STREAM)
        self.sent = dict.fromkeys(self.outlets, 0)

    def open_bag(self) -> None:
        path = parameters.path(self, "bag", "", "The bag to play.")
        reading = parameters.settings(self, ReadingSettings, "reading")
        files = parameters.calibration_files(self)
        source = open_source(path, files, reading)
        if not (source.bag and source.topics):
            raise InputError(f"{path} is no bag, and only a bag can be replayed. Map it with `cairn map`.")
        self.bag, self.topics, self.recording = source.bag, source.topics, Recording(source, None)
        self.calibration = BagCalibration(self.bag, self.topics, files)
        name = parameters.text(self, "odometry_in", "", "The bag's topic of outside poses.")
        self.odometry = choose_odometry(self.bag, name)
        if self.odometry:
            self.calibration.check_odometry(frames_of(self.bag.first(self.odometry))[1])
        elif not (self.topics.imu or self.topics.depth_image):
            raise InputError(
                f"{path} has no IMU to read, so nothing gives the map its scale. Record a sensor_msgs/Imu "
                "with gyro and accelerometer together, or a depth camera; or name a nav_msgs/Odometry topic "
                "with odometry_in:=."
            )

    def work(self) -> None:
        meter = Meter()
        try:
            with self.interruptible():
                self.await_nodes()
                held = self.held_frames()
                meter.charge("startup")
                if held and all(held):
                    self.call(Trigger, "pause")
                    print(NOTHING_NEW.format(self.folder), flush=True)
                    if is_finished(self.folder):
                        return
                else:
                    self.play(iter(held))
                    self.land()
                meter.charge("reading")
                report = finish(self.folder, meter)
                print(summary(report, self.folder), flush=True)
                refuse_faulty(report)
        except KeyboardInterrupt:
            remedy = f" `cairn finish {self.out}` finishes what was mapped." if newest_scan(self.out) else ""
            raise ReplayStoppedError(f"The replay was stopped.{remedy * any(self.sent.values())}") from None

    def await_nodes(self) -> None:
        def ready() -> bool:
            inputs = _SPLIT_INPUTS if self.split else _STAGE_INPUTS
            readers = {self.resolve_topic_name(topic): node for topic, node in inputs.items()}
            readers |= {outlet.topic_name: "tracking" for outlet in self.outlets.values()}
            return all(outlet.get_subscription_count() for outlet in self.outlets.values()) and all(
                any(info.node_name == node for info in self.get_subscriptions_info_by_topic(topic))
                for topic, node in readers.items()
            )

        self.get_logger().info("Waiting for the nodes. The first time, they compile their kernels.")
        self.await_(ready)
        recorded = {
            "recorded_image_topic": self.topics.image,
            "recorded_depth_topic": self.topics.depth_image,
        }
        names = [
            Parameter(name, value=topic.name).to_parameter_msg() for name, topic in recorded.items() if topic
        ]
        self.call(SetParameters, "tracking/set_parameters", parameters=names)

    def held_frames(self) -> list[bool]:
        """For each of the bag's frames, whether the scan that is resumed has it. Empty for a new scan."""
        if not ((folder := newest_scan(self.out)) and holds_scan(folder)):
            return []
        self.folder, spans = folder, held_spans(self.recording, folder)
        return [within(spans, shot.stamp_ns) for shot in self.recording.shots()] if spans else []

    def play(self, held: Iterator[bool]) -> None:
        self.transforms.publish(self.calibration.serialized_transforms())
        began_s, first_ns, clock_ns = time.monotonic(), None, -_CLOCK_STEP_NS
        with tqdm(
            total=self.bag.counts[self.topics.image], desc="Playing", unit=" frames", disable=None
        ) as bar:
            for topic, time_ns, cdr in plain_messages(self.bag, self.topics, self.outlets):
                first_ns = time_ns if first_ns is None else first_ns
                time.sleep(max(began_s + (time_ns - first_ns) * 1e-9 / self.rate - time.monotonic(), 0))
                if time_ns >= clock_ns + _CLOCK_STEP_NS:
                    clock_ns = time_ns
                    self.clock.publish(Clock(clock=time_to_msg(time_ns)))
                if not (topic is self.topics.image and next(held, False)):
                    self.outlets[topic].publish(bytes(cdr))
                    self.sent[topic] += 1
                if topic is self.topics.image:
                    bar.update()
                    self.spin(0.0)

    def land(self) -> None:
        """Let tracking take all that was sent and close the flight, and fusion store its last keyframe."""
        topics = (self.topics.imu, self.odometry, self.topics.image)
        sent = tuple(self.sent[topic] if topic else 0 for topic in topics)
        # A join near the end of the flight needs fusion's answer, which a paused tracker would not take.
        received, advice = self.await_tracking((*sent, 0))
        imu_sent, imu_received = sent[0], received[0]
        self.call(Trigger, "pause")
        self.await_stored()
        if not (folder := newest_scan(self.out)):
            raise NothingMappedError(f"Nothing was mapped. {advice}")
        self.folder = folder
        for name, got, of in zip(("IMU", "Odometry"), received, sent, strict=False):
            if of:
                print(f"{name:<10}{got} of {of} samples reached tracking", flush=True)
        with Scan(folder) as scan:
            if self.split:
                self.get_logger().info("Waiting for the laptop to hold the whole flight.")
                self.await_(lambda: self.figure("air", "level") == "True")
            else:
                self.await_(lambda: self.is_fused(scan))
                self.await_network(scan)
            lost = [f"Only {imu_received} of {imu_sent} IMU samples reached tracking."] * (
                imu_received < imu_sent
            )
            progress = scan.note("tracking")
            scan.set_note(
                "tracking", progress | {"warnings": self.topics.warnings + lost + progress["warnings"]}
            )

    def is_fused(self, scan: Scan) -> bool:
        """Finishing needs no live map, so one that cannot be stored is not waited for."""
        stored = scan.note("fusion", {}).get("newest") == scan.keyframe_count() - 1
        return stored or self.figure("fusion", "disk_refuses") == "True"

    def await_stored(self) -> None:
        self.reports.clear()
        while (unstored := self.figure("tracking", "keyframes_unstored")) != "0":
            if unstored and self.figure("tracking", "disk_refuses") == "True":
                raise CairnError(
                    f"{unstored} keyframes were not stored. Make space in {self.out}, and replay again."
                )
            self.spin(0.1)

    def await_network(self, scan: Scan) -> None:
        end_s, count = time.monotonic() + _NETWORK_S, scan.keyframe_count()
        self.await_(lambda: scan.note("network", {}).get("settled") == count or time.monotonic() > end_s)

    def await_tracking(self, wanted: tuple[int, ...]) -> tuple[tuple[int, ...], str]:
        """Its _COUNTS, once they are those wanted or stand still, and its advice."""
        reports: list[DiagnosticStatus] = []

        def on_diagnostics(message: DiagnosticArray) -> None:
            reports.extend(status for status in message.status if status.name == tracking)
            self.reports |= {status.name: status for status in message.status}

        def counts(report: DiagnosticStatus) -> tuple[int, ...]:
            figures = {figure.key: figure.value for figure in report.values}
            return tuple(int(figures[name]) for name in _COUNTS)

        def settled() -> bool:
            last = [counts(report) for report in reports[-_STILL_REPORTS:]]
            return wanted in last or last == last[:1] * _STILL_REPORTS != []

        tracking = self.resolve_topic_name("tracking")
        self.create_subscription(DiagnosticArray, "/diagnostics", on_diagnostics, qos.STREAM)
        self.await_(settled)
        return counts(reports[-1]), reports[-1].message

    def figure(self, node: str, name: str) -> str | None:
        report = self.reports.get(self.resolve_topic_name(node), DiagnosticStatus())
        return next((value.value for value in report.values if value.key == name), None)

    def call(self, kind: Any, service: str, **request: Any) -> None:
        """A reply is lost if the server has not yet discovered the client, so this asks until one comes."""
        client, replies = self.create_client(kind, service), []
        self.await_(client.service_is_ready)
        timer = self.create_timer(3.0, lambda: replies.append(client.call_async(kind.Request(**request))))
        timer.callback()
        self.await_(lambda: any(reply.done() for reply in replies))
        self.destroy_timer(timer)

    def await_(self, condition: Callable[[], bool]) -> None:
        """With no time limit: if a node dies, the launch file ends this one too."""
        while not condition():
            self.spin(0.1)


def main() -> int:
    return run(ReplayNode)


if __name__ == "__main__":
    sys.exit(main())
