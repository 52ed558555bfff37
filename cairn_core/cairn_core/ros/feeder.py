"""A calibrated rig's messages to tracking: decoded, on one clock, and with a count of what is left out."""

from collections.abc import Callable
from functools import partial
from typing import Any

from cairn_core import decoding
from cairn_core.clocks.timeline import Timeline
from cairn_core.frames import Frames
from cairn_core.looping import LoopWatch
from cairn_core.measurements import DepthImage, Measurement, Shot
from cairn_core.outside_odometry import OutsideOdometry
from cairn_core.pixel_formats import BitDepth
from cairn_core.rig import Rig
from cairn_core.ros.inlet import Inlet
from cairn_core.ros.rig_inlets import RigInlets

_AWAITED_SAMPLES = 40  # a frame that is still not tracked after these is left for the next to bring along
_LOOPED = "The images repeat, as from a bag that loops, and are left out. Call new_scan to map them again."
_NO_FIX = "The GNSS receiver has no fix, so the map gets no place on Earth. Wait for one under open sky."


class Feeder:
    """It lasts for one scan."""

    def __init__(
        self,
        inlets: RigInlets,
        rig: Rig,
        outside: OutsideOdometry | None,
        feed: Callable[[Measurement], bool],
    ):
        """`feed` returns whether the measurement let a frame be tracked."""
        self.rig, self.outside, self.frames = rig, outside, Frames()
        self.paused = False  # frames are left out; the other sensors go on, and bridge a short pause
        self._inlets, self._feed = inlets, feed
        self._timeline, self._loop = Timeline(rig.time_offset_s, outside is not None), LoopWatch()
        self._awaited = self._poses_refused = self._fixes = self._unfixed = 0
        self._bit_depth, self._pressure_note = BitDepth(), ""
        inlets.depth.on_pair = self._on_pair

    def take(self, inlet: Inlet, message: Any, arrival_ns: int) -> None:
        inlets = self._inlets
        if inlet is not inlets.image:
            sample = None if self._loop.looping else self._sample(inlet, message)
            tracked = sample is not None and self._pass_on(self._timeline.add(sample, arrival_ns))
            if inlet is inlets.motion:
                self._await(0 if tracked else self._awaited - 1)
        elif self.rig.has_depth:
            inlets.depth.add_image(decoding.stamp_ns(message.header.stamp), (message, arrival_ns))
        else:
            self._on_pair((message, arrival_ns), None)

    def flush(self) -> None:
        """Let nothing wait any longer for its depth, or for what a jump of its clock was."""
        self._inlets.depth.flush()
        self._inlets.drain()
        self._pass_on(self._timeline.flush())

    def notes(self) -> dict[str, str]:
        """By subject: what was mended, and what was left out first."""
        faults = {"images": self.frames.fault, "depths": self.frames.depths.fault}
        return self._timeline.notes | faults | {"pressure": self._pressure_note}

    def trouble(self) -> str:
        if self.outside and (far := self.outside.too_far):
            return far
        return _LOOPED if self._loop.looping else self.frames.trouble

    def warnings(self) -> list[str]:
        refused = (
            f"{self._poses_refused} odometry messages were left out for an invalid pose or other frames."
        )
        return [
            *filter(None, [*self._timeline.notes.values(), self._pressure_note]),
            *self.frames.warnings(),
            *[refused] * bool(self._poses_refused),
            *[_NO_FIX] * bool(self._unfixed and not self._fixes),
        ]

    def _sample(self, inlet: Inlet, message: Any) -> Measurement | None:
        if inlet is self._inlets.imu:
            return message if self.rig.has_imu else None  # one that came after the start is not calibrated
        if inlet is self._inlets.pressure:
            self._pressure_note = decoding.pressure_note(message) or self._pressure_note
            return decoding.decode_pressure(message)
        if inlet is self._inlets.gnss:
            fix = decoding.decode_gnss(message)
            self._fixes, self._unfixed = self._fixes + bool(fix), self._unfixed + (not fix)
            return fix
        pose = self.outside.decode(message) if self.outside else None
        self._poses_refused += bool(self.outside) and pose is None
        return pose

    def _on_pair(self, image: tuple[Any, int], depth: Callable[[], DepthImage] | None) -> None:
        message, arrival_ns = image
        stamp_ns = decoding.stamp_ns(message.header.stamp)
        if not self._loop.repeats(stamp_ns, memoryview(message.data)):
            self._inlets.drain()
            shot = Shot(stamp_ns, partial(decoding.decode_frame, message, self._bit_depth), depth)
            tracked = self._pass_on(self._timeline.add(shot, arrival_ns))
            self._await(0 if tracked or self.paused else _AWAITED_SAMPLES)

    def _pass_on(self, samples: list[Any]) -> bool:
        tracked = False
        for sample in samples:
            if isinstance(sample, Shot):
                sample = None if self.paused else self.frames.decode(sample, self.rig)
            tracked |= sample is not None and self._feed(sample)
        return tracked

    def _await(self, samples: int) -> None:
        """Samples wake the node only while a frame waits for them."""
        self._awaited, self._inlets.motion.gate.open = samples, samples > 0
