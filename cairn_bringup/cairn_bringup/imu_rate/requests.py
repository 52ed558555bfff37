"""What to ask an autopilot for, and when. It forgets every request when it restarts."""

from collections import deque
from typing import NamedTuple

RATE_HZ = 200.0
_ENOUGH = 0.85  # of it
_SETTLING_S = 3  # after a round of requests, before the rate counts
_LOW_S = 2  # in a row: one second's dip is the link's


class Request(NamedTuple):
    message_id: int  # MAVLink's
    rate_hz: float


HIGHRES_IMU = Request(105, RATE_HZ)  # with the barometer's readings
RAW_IMU = Request(27, RATE_HZ)  # for an ArduPilot that lacks the first; MAVROS ignores it if that comes
_OTHERS = (Request(24, 5.0), Request(29, 10.0))  # GPS_RAW_INT and SCALED_PRESSURE


class Requests:
    def __init__(self) -> None:
        self.rounds = 0  # since the rate was last good
        self._queue = deque[Request]()
        self._low_s = 0
        self._begin_round()

    def each_second(self, rate_hz: float) -> None:
        if rate_hz >= _ENOUGH * RATE_HZ:
            self.rounds = self._low_s = 0
        elif not self._queue:
            self._low_s += 1
            if self._low_s >= _LOW_S:
                self._begin_round()

    def take(self) -> Request | None:
        return self._queue.popleft() if self._queue else None

    def refused(self, request: Request) -> None:
        if request == HIGHRES_IMU and RAW_IMU not in self._queue:
            self._queue.appendleft(RAW_IMU)

    def _begin_round(self) -> None:
        self._queue.extend([HIGHRES_IMU, *[RAW_IMU] * (self.rounds > 0), *_OTHERS])
        self.rounds, self._low_s = self.rounds + 1, _LOW_S - _SETTLING_S
