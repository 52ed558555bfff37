"""The other nodes as a replay sees them: whether they listen, and when they have taken all that it sent."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from std_srvs.srv import Trigger

from cairn_core.errors import CairnError
from cairn_core.ros import qos
from cairn_core.ros.running import CairnNode
from cairn_core.scan import Scan

_STAGE_INPUTS = {"keyframe": "depth", "depth_frame": "fusion"}
_SPLIT_INPUTS = {"keyframe_poses": "air"}
_STILL_REPORTS = 4  # of tracking's, with nothing new: the rest of what was sent is lost
_NETWORK_S = 10.0  # its last pass is not worth a longer wait
_ASK_AGAIN_S = 3.0


class Counts(NamedTuple):
    """As tracking's diagnostics name them."""

    imu_received: int
    odometry_received: int
    images_seen: int
    pending: int = 0


class Stages:
    """No wait has a time limit: if a node dies, the launch file ends the replay too."""

    def __init__(self, node: CairnNode, split: bool):
        self._node, self._split = node, split
        self._reports: dict[str, DiagnosticStatus] = {}  # each node's newest
        self._tracking_counts: list[Counts] = []

    def await_readers(self, outlets: Iterable[Publisher]) -> None:
        node, outlets = self._node, list(outlets)
        inputs = _SPLIT_INPUTS if self._split else _STAGE_INPUTS
        readers = {node.resolve_topic_name(topic): reader for topic, reader in inputs.items()}
        readers |= {outlet.topic_name: "tracking" for outlet in outlets}

        def ready() -> bool:
            return all(outlet.get_subscription_count() for outlet in outlets) and all(
                any(info.node_name == reader for info in node.get_subscriptions_info_by_topic(topic))
                for topic, reader in readers.items()
            )

        node.get_logger().info("Waiting for the nodes. The first time, they compile their kernels.")
        self._await(ready)

    def tell_tracking(self, values: dict[str, str]) -> None:
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        self._call(SetParameters, "tracking/set_parameters", parameters=parameters)

    def pause(self) -> None:
        self._call(Trigger, "pause")

    def await_tracking(self, sent: Counts) -> tuple[Counts, str]:
        """Its counts, once they are those sent or stand still, and its advice."""

        def settled() -> bool:
            last = self._tracking_counts[-_STILL_REPORTS:]
            return sent in last or (len(last) == _STILL_REPORTS and len(set(last)) == 1)

        self._node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, qos.STREAM)
        self._await(settled)
        return self._tracking_counts[-1], self._reports[self._node.resolve_topic_name("tracking")].message

    @property
    def rig_is_faulty(self) -> bool:
        return self._figure("tracking", "faulty") == "True"

    def await_stored(self, out: Path) -> None:
        self._reports.clear()
        while (unstored := self._figure("tracking", "keyframes_unstored")) != "0":
            if unstored and self._figure("tracking", "disk_refuses") == "True":
                raise CairnError(
                    f"{unstored} keyframes were not stored. Make space in {out}, and replay again."
                )
            self._node.spin(0.1)

    def await_map(self, scan: Scan) -> None:
        if self._split:
            self._node.get_logger().info("Waiting for the laptop to hold the whole flight.")
            self._await(lambda: self._figure("air", "level") == "True")
            return
        self._await(lambda: self._is_fused(scan))
        end_s, count = time.monotonic() + _NETWORK_S, scan.keyframe_count()
        self._await(lambda: scan.note("network", {}).get("settled") == count or time.monotonic() > end_s)

    def _is_fused(self, scan: Scan) -> bool:
        """Finishing needs no live map, so one that cannot be stored is not waited for."""
        stored = scan.note("fusion", {}).get("newest") == scan.keyframe_count() - 1
        return stored or self._figure("fusion", "disk_refuses") == "True"

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            self._reports[status.name] = status
            if status.name == self._node.resolve_topic_name("tracking"):
                figures = {figure.key: figure.value for figure in status.values}
                self._tracking_counts.append(Counts(*(int(figures[name]) for name in Counts._fields)))

    def _figure(self, node: str, name: str) -> str | None:
        report = self._reports.get(self._node.resolve_topic_name(node), DiagnosticStatus())
        return next((value.value for value in report.values if value.key == name), None)

    def _call(self, kind: Any, service: str, **request: Any) -> None:
        """A reply is lost if the server has not yet discovered the client, so this asks until one comes."""
        client, replies = self._node.create_client(kind, service), []
        self._await(client.service_is_ready)
        timer = self._node.create_timer(
            _ASK_AGAIN_S, lambda: replies.append(client.call_async(kind.Request(**request)))
        )
        timer.callback()
        self._await(lambda: any(reply.done() for reply in replies))
        self._node.destroy_timer(timer)

    def _await(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._node.spin(0.1)
