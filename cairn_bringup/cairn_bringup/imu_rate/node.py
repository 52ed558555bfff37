"""The imu_rate node: asks MAVROS for the IMU at 200 Hz, and again whenever it is slower."""

import sys
import time
from typing import Any

from cairn_bringup.imu_rate.requests import RATE_HZ, Request, Requests
from cairn_core.errors import InputError
from cairn_core.imu_decoding import IMU
from cairn_core.ros import qos
from cairn_core.ros.inlet import Inlet, message_class
from cairn_core.ros.running import CairnNode, run

_SERVICE, _TOPIC = "/mavros/set_message_interval", "/mavros/imu/data_raw"
_REPLY_S = 3.0  # MAVROS waits one second for the autopilot
_PATIENCE_S = 15.0  # for MAVROS to start


class ImuRateNode(CairnNode):
    def __init__(self) -> None:
        super().__init__("imu_rate")
        try:
            self.kind = message_class("mavros_msgs/srv/MessageInterval")
        except ImportError as error:
            raise InputError(
                "mavros_msgs is not installed. Install ros-jazzy-mavros and source ROS."
            ) from error
        self.client = self.create_client(self.kind, _SERVICE)
        self.imu = Inlet(self, [_TOPIC], [IMU], qos.SAMPLES.depth, lambda _: None, raw=True)
        self.imu.gate.open = False
        self.requests, self.asked = Requests(), 0
        self.open: tuple[Request, Any, float] | None = None  # with its reply, and when it was sent
        self.began_s = self.counted_s = time.monotonic()
        self.count, self.rate_hz, self.was_silent = 0, 0.0, True
        self.create_timer(1.0, self.measure)
        self.create_timer(0.25, self.ask)

    def measure(self) -> None:
        self.imu.connect()
        self.imu.drain()
        count, now_s = self.imu.received + self.imu.lost, time.monotonic()
        self.was_silent = not self.rate_hz  # if so, the stream began within this second
        self.rate_hz = (count - self.count) / (now_s - self.counted_s)
        self.count, self.counted_s = count, now_s
        self.requests.each_second(self.rate_hz)
        self.warn_once(self.status()[0], "rate")

    def ask(self) -> None:
        """One at a time: MAVROS refuses a command while another of its kind awaits its answer."""
        if self.open:
            request, reply, sent_s = self.open
            if not reply.done() and time.monotonic() < sent_s + _REPLY_S:
                return
            if not reply.done():
                self.client.remove_pending_request(reply)
            elif not reply.result().success:
                self.requests.refused(request)
            self.open = None
        if self.client.service_is_ready() and (wanted := self.requests.take()):
            fields = self.kind.Request(message_id=wanted.message_id, message_rate=wanted.rate_hz)
            self.open, self.asked = (wanted, self.client.call_async(fields), time.monotonic()), self.asked + 1

    def status(self) -> tuple[str, dict[str, Any]]:
        figures = {"imu_hz": round(self.rate_hz), "requests": self.asked}
        if not self.client.service_is_ready() and time.monotonic() > self.began_s + _PATIENCE_S:
            return f"Nothing offers {_SERVICE}. Check that MAVROS is running.", figures
        if self.requests.rounds < 3:
            return "", figures
        if self.was_silent or not self.rate_hz:
            return "The autopilot sends no IMU. Check its cable, its port's protocol, and fcu_url:=.", figures
        return f"The IMU stays below {RATE_HZ:.0f} Hz. Set the autopilot's port to 921600 baud.", figures


def main() -> int:
    return run(ImuRateNode)


if __name__ == "__main__":
    sys.exit(main())
