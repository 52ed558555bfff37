"""Tracking a recording, where the checks of the rig need not wait, and the flight can be begun again."""

from collections.abc import Callable

from cairn_core.errors import InputError
from cairn_core.measurements import Measurement
from cairn_core.records import Odometry
from cairn_tracking.tracker import Step, Tracker


class InDegreesError(Exception):
    """The gyro has turned out to read degrees. With that known, no frame need be lost."""


class Inspected(Tracker):
    """A fault stops it only before its first keyframe. Later the flight is kept, and its report tells."""

    def feed(self, measurement: Measurement, hurry: Callable[[Odometry], None] | None = None) -> list[Step]:
        steps, in_degrees = super().feed(measurement, hurry), self.inspector.units.in_degrees
        if check := self.take_check():
            steps += self.accept(check())
            if self.inspector.units.in_degrees != in_degrees and not (self.past and self.flown):
                raise InDegreesError
        if self.inspector.fault and not self.flown:
            raise InputError(f"Nothing was mapped. {self.inspector.fault}")
        return steps
