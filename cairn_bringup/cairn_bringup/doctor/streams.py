"""The camera's stamps and the IMU's: rates, gaps, disorder and steps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cairn_bringup.doctor.evidence import Evidence
from cairn_core.clocks.words import ONE_CLOCK, duration
from cairn_tracking.checkup.findings import NOTE, OK, PROBLEM, Finding, graded
from cairn_tracking.samples import STRAY_NS

OTHER_EPOCH_S = 60.0

_RATES_HZ = {"Camera": (8.0, 1.5), "IMU": (45.0, 33.0)}  # a note and a problem below these
_FASTER = {
    "Camera": "Raise it to 15 Hz: shorten the exposure, or make the pictures smaller.",
    "IMU": "Have the autopilot stream it at 200 Hz, each sample with the stamp of its own measuring.",
}
_LOSSY = "Check its cable, its driver and the board's load, and start the driver under Cairn's DDS profile."
_LEAST_GAP_S = 0.25
_LIVE_GAP_S = 1.0  # within some seconds of listening: it will come again
_NOTABLE_SHARE = 0.05
_LOST_SHARE, _LOST_S = 0.25, 3.0  # of the flight, at its end
_NOTED_STEP_S, _HARMFUL_STEP_S = 0.025, 0.06
_MOST_JUMPS = 8
_UNSET_NS = 2_000_000_000


def in_order(stamps_ns: np.ndarray) -> np.ndarray:
    """Which of them tracking keeps."""
    kept = ~_strays(stamps_ns)
    kept[kept] = np.diff(np.maximum.accumulate(stamps_ns[kept]), prepend=-(2**62)) > 0
    return kept


def _strays(stamps_ns: np.ndarray) -> np.ndarray:
    """Single stamps far from their two neighbours, and the first few if the clock was not yet set."""
    strays, before, own, after = (
        np.zeros(len(stamps_ns), bool),
        stamps_ns[:-2],
        stamps_ns[1:-1],
        stamps_ns[2:],
    )
    strays[1:-1] = (before < after) & ((own > after + STRAY_NS) | (own < before - STRAY_NS))
    for last in np.flatnonzero(abs(np.diff(stamps_ns)) > OTHER_EPOCH_S * 1e9)[:1]:
        strays[: last + 1] |= not strays[last + 1] and 0 <= stamps_ns[last] - stamps_ns[0] < _UNSET_NS
    return strays


@dataclass(frozen=True)
class Stream:
    subject: str
    name: str
    stamps_ns: np.ndarray  # as they came
    others_ns: np.ndarray  # the other sensor's newest, as each came; empty if it has none

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]

    @property
    def rate_hz(self) -> float:
        """Of what tracking keeps, between the gaps; 0 if that is too little to tell."""
        steps_s = np.diff(self.stamps_ns[in_order(self.stamps_ns)]) * 1e-9
        return float(1 / steps_s[steps_s <= _gap_s(steps_s)].mean()) if len(steps_s) else 0.0

    @property
    def lags_s(self) -> np.ndarray:
        return (self.others_ns - self.stamps_ns) * 1e-9

    @property
    def lag_s(self) -> float:
        return float(np.median(self.lags_s))


def streams_of(evidence: Evidence, names: dict[str, str]) -> tuple[Stream, Stream]:
    frames_ns, imu_ns, before = evidence.frames_ns, evidence.imu["stamp_ns"], evidence.imu_before
    imu_at_frames_ns = frames_at_imu_ns = np.empty(0, np.int64)
    if len(frames_ns) and len(imu_ns):
        imu_at_frames_ns = imu_ns[(before - 1).clip(0)]
        frames_at_imu_ns = frames_ns[(np.searchsorted(before, np.arange(len(imu_ns)), "right") - 1).clip(0)]
    return (
        Stream("Camera", names.get("Camera", "the camera"), frames_ns, imu_at_frames_ns),
        Stream("IMU", names.get("IMU", "the IMU"), imu_ns, frames_at_imu_ns),
    )


def check_stream(stream: Stream, live: bool, coast_s: float) -> Iterator[Finding]:
    subject, name, stamps_ns, rate_hz = stream.subject, stream.name, stream.stamps_ns, stream.rate_hz
    if len(stamps_ns) == 1:
        yield Finding(PROBLEM, subject, f"{stream.title} sent one message, and no more. {_LOSSY}")
        return
    if not rate_hz:
        yield Finding(
            PROBLEM, "Clocks", f"The stamps of {name} do not advance. Have its driver fill them in."
        )
        return
    if step := worst_step(stream):
        yield step
    kept = in_order(stamps_ns)
    level = graded(-rate_hz, *np.negative(_RATES_HZ[subject]))
    rate = f"{stream.title} gives {rate_hz:.{int(rate_hz < 10)}f} Hz."
    yield Finding(level, subject, rate if level is OK else f"{rate} {_FASTER[subject]}")
    if not step and (disordered := np.count_nonzero(~kept)):
        text = f"{disordered} of {len(kept)} stamps of {name} repeat, go back or stray, and are left out."
        yield Finding(NOTE, "Clocks", f"{text} Have its driver stamp by the sensor's clock, not on arrival.")
    if not (step and step.level is PROBLEM):  # a step ahead looks like a gap
        yield from _check_gaps(stream, np.diff(stamps_ns[kept]) * 1e-9, live, coast_s)
    yield from _check_end(stream)


def _gap_s(steps_s: np.ndarray) -> float:
    return max(_LEAST_GAP_S, 3.5 * float(np.median(steps_s)))


def _check_gaps(stream: Stream, steps_s: np.ndarray, live: bool, coast_s: float) -> Iterator[Finding]:
    gaps_s, usual_s = steps_s[steps_s > _gap_s(steps_s)], float(np.median(steps_s))
    if len(gaps_s):
        # The IMU bridges the camera's gaps, but nothing bridges a long one of its own.
        bearable_s = _LIVE_GAP_S if live else coast_s if stream.subject == "IMU" else np.inf
        harmful = gaps_s.max() > bearable_s or gaps_s.sum() > steps_s.sum() / 2
        what = "a gap of" if len(gaps_s) == 1 else f"{len(gaps_s)} gaps, of up to"
        at_s = steps_s[: steps_s.argmax()].sum()
        text = f"{stream.title} has {what} {duration(gaps_s.max())}, {at_s:.0f} s in."
        yield Finding(PROBLEM if harmful else NOTE, stream.subject, f"{text} {_LOSSY}")
    elif stream.subject == "Camera" and (lost := 1 - usual_s / steps_s.mean()) > _NOTABLE_SHARE:
        yield Finding(NOTE, stream.subject, f"{stream.title} loses {lost:.0%} of its frames. {_LOSSY}")


def _check_end(stream: Stream) -> Iterator[Finding]:
    """Of the other sensor, whose newest stamp stays the same once it has stopped."""
    if not np.diff(stream.others_ns).any():
        return
    alone_ns = stream.stamps_ns[stream.others_ns == stream.others_ns[-1]]
    alone_s, share = np.ptp(alone_ns) * 1e-9, len(alone_ns) / len(stream.stamps_ns)
    if alone_s > max(_LOST_S, stream.lag_s + 1):  # what arrives late also ends late
        other, name = ("IMU", "IMU") if stream.subject == "Camera" else ("Camera", "camera")
        text = f"The {name} stopped {duration(alone_s)} before the end, and so does the map. {_LOSSY}"
        yield Finding(PROBLEM if share > _LOST_SHARE else NOTE, other, text)


def check_lasted(filmed_s: float, listened_s: float) -> Iterator[Finding]:
    """Stamps do not show it when all sensors stop together, as on one cable."""
    if 0 < filmed_s < listened_s / 2:
        text = f"It filmed for only {duration(filmed_s)} of the {listened_s:g} s."
        yield Finding(PROBLEM, "Camera", f"{text} {_LOSSY}")


def worst_step(stream: Stream) -> Finding | None:
    """Of those that are left: too small for the timeline to take out, or too doubtful."""
    kept = ~_strays(stream.stamps_ns)
    steps_s = np.diff(stream.stamps_ns[kept]) * 1e-9
    usual_s = max(float(np.median(steps_s)), 1e-4)
    lags_s = stream.lags_s[kept] if len(stream.others_ns) else np.empty(0)
    for at in np.argsort(-abs(steps_s - usual_s))[:_MOST_JUMPS]:
        jump_s = steps_s[at] - usual_s
        level = graded(abs(jump_s), _NOTED_STEP_S, _HARMFUL_STEP_S)
        lags = lags_s[: at + 1], lags_s[at + 1 :]
        if level is not OK and _is_step(jump_s, usual_s, *lags):
            way, at_s = "ahead" if jump_s > 0 else "back", steps_s[:at].sum()
            text = f"The clock of {stream.name} steps {way} by {duration(jump_s)}, {at_s:.0f} s in."
            return Finding(level, "Clocks", f"{text} {ONE_CLOCK}")
    return None


def _is_step(jump_s: float, usual_s: float, lags_before_s: np.ndarray, lags_after_s: np.ndarray) -> bool:
    """Of one clock alone: after a gap, or a step of both, the sensors stand to each other as before."""
    second, frames = math.ceil(1 / usual_s), jump_s / usual_s
    dropped = 0 < frames < 8 and abs(frames - round(frames)) < 0.1  # which also shortens a driver's queue
    if min(len(lags_before_s), len(lags_after_s)) < second or (dropped and usual_s > _NOTED_STEP_S):
        return False
    return all(
        abs(np.median(lags_before_s[-count:]) - np.median(lags_after_s[:count]) - jump_s) < 0.3 * abs(jump_s)
        for count in (second, 10 * second)
    )
