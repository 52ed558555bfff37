"""Shots to frames. One that cannot be used is left out and counted."""

from dataclasses import replace

from cairn_core.calibration_checks import check_image_size
from cairn_core.depth_images import DepthTally
from cairn_core.errors import InputError
from cairn_core.measurements import Frame, Shot
from cairn_core.rig import Rig

PATIENCE = 30  # a camera may send a few bad frames, but this many in a row mean that all will be


class Frames:
    def __init__(self) -> None:
        self.unusable, self.fault = 0, ""  # the first one's
        self.depths = DepthTally()
        self._in_a_row = 0

    @property
    def trouble(self) -> str:
        """While no image can be used."""
        return self.fault * (self._in_a_row >= PATIENCE)

    def decode(self, shot: Shot, rig: Rig) -> Frame | None:
        try:
            check_image_size(frame := shot.decode(), rig.camera)
        except InputError as error:
            self.unusable, self._in_a_row = self.unusable + 1, self._in_a_row + 1
            self.fault = (
                self.fault or f"Unusable images were skipped, first at {shot.stamp_ns / 1e9:.3f} s. {error}"
            )
            return None
        self._in_a_row = 0
        return replace(frame, depth=self.depths.take(shot.depth)) if rig.has_depth else frame

    def warnings(self) -> list[str]:
        return [f"{self.fault} There were {self.unusable} in all."] * bool(
            self.fault
        ) + self.depths.warnings()
