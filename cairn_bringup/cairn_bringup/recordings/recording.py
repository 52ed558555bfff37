"""A recording of any layout, as the stream that tracking takes."""

from collections.abc import Iterator
from itertools import chain, islice

from cairn_bringup.recordings.one_clock import through
from cairn_bringup.recordings.outside_poses import OutsidePoses
from cairn_bringup.recordings.source import WITHOUT_DEPTH, Sample, Source
from cairn_core.calibration_checks import check_image_size
from cairn_core.clocks.timeline import Timeline
from cairn_core.errors import InputError
from cairn_core.frames import PATIENCE, Frames
from cairn_core.measurements import Measurement, OutsidePose, Shot
from cairn_core.pairing import FARTHEST_NS


class Recording:
    """`frames_dropped` and `warnings` are complete once the measurements have been read."""

    def __init__(self, source: Source, poses: OutsidePoses | None):
        self.rig, self.frame_count = source.rig, source.frame_count
        self._frames = Frames()
        self.warnings = list(source.warnings)
        self._source, self._poses = source, poses
        self._offset_ns = round(source.rig.time_offset_s * 1e9)
        self._check_images()
        if self.rig.has_depth:
            self._check_depth()
        if poses:
            self._check_overlap(poses)

    @property
    def frames_dropped(self) -> int:
        return self._frames.unusable

    def measurements(self) -> Iterator[Measurement]:
        """With outside poses, each frame comes just after its pose; frames with none are left out."""
        self._frames, self.warnings[:] = Frames(), self._source.warnings
        for sample in self._samples(self.warnings):
            if not isinstance(sample, Shot):
                yield sample
            elif frame := self._frames.decode(sample, self.rig):
                yield frame
        self.warnings += self._frames.warnings()

    def shots(self) -> Iterator[Shot]:
        """Not decoded, and with the stamps that their frames have."""
        return (sample for sample in self._samples([]) if isinstance(sample, Shot))

    def _samples(self, warnings: list[str]) -> Iterator[Sample | OutsidePose]:
        if not self._poses:
            return self._counted(warnings)
        # Poses are looked up by the stamps as they were recorded, and only then put on one clock.
        timeline = Timeline(self.rig.time_offset_s, outside_poses=True)
        return through(timeline, self._posed(self._poses, warnings), warnings)

    def _counted(self, warnings: list[str]) -> Iterator[Sample]:
        found = 0
        for sample in self._source.samples():
            found += isinstance(sample, Shot)
            yield sample
        warnings += [new for new in self._source.warnings if new not in warnings]
        if found < self.frame_count:
            warnings.append(f"The recording lists {self.frame_count} frames, but holds only {found}.")

    def _posed(self, poses: OutsidePoses, warnings: list[str]) -> Iterator[Sample | OutsidePose]:
        unposed = 0
        for sample in self._counted(warnings):
            if not isinstance(sample, Shot):
                yield sample
            elif (pose := poses.at(stamp_ns := sample.stamp_ns + self._offset_ns)) is None:
                unposed += 1
            else:
                yield from (OutsidePose(stamp_ns, pose), sample)
        if unposed:
            warnings.append(f"{unposed} of {self.frame_count} frames have no outside pose and were left out.")

    def _check_images(self) -> None:
        """The first ones, and then a few later ones: a camera may take some seconds to send good frames."""
        errors, shots = [], self._source.shots()
        for shot in chain(islice(shots, PATIENCE), islice(shots, 0, PATIENCE**2, PATIENCE)):
            try:
                check_image_size(shot.decode(), self.rig.camera)
                return
            except InputError as error:
                errors.append(error)
        raise errors[0]

    def _check_depth(self) -> None:
        fault = (
            f"No depth image is stamped within {FARTHEST_NS / 1e6:.0f} ms of a colour image. "
            "Have both cameras stamp by one clock."
        )
        decoders = (shot.depth for shot in self._source.samples() if isinstance(shot, Shot) and shot.depth)
        for decode in islice(decoders, PATIENCE):
            try:
                decode()
                return
            except InputError as error:
                fault = str(error)
        raise InputError(f"{fault} {WITHOUT_DEPTH}")

    def _check_overlap(self, poses: OutsidePoses) -> None:
        frames_s = []
        for shot in self._source.shots():
            if poses.at(shot.stamp_ns + self._offset_ns) is not None:
                return
            frames_s.append((shot.stamp_ns + self._offset_ns) / 1e9)
        first_s, last_s = poses.stamps_ns[[0, -1]] / 1e9
        raise InputError(
            f"No frame has a pose in {poses.path}: the poses run from {first_s:.3f} to {last_s:.3f} s, "
            f"the frames from {frames_s[0]:.3f} to {frames_s[-1]:.3f} s. "
            "Give this flight's poses, in seconds on its clock."
        )
