"""A recording of any layout, as the stream that tracking takes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from cairn_bringup.recordings.outside_poses import OutsidePoses
from cairn_bringup.recordings.source import WITHOUT_DEPTH, Source
from cairn_core.calibration_checks import check_image_size
from cairn_core.depth_images import DepthTally
from cairn_core.errors import InputError
from cairn_core.measurements import Frame, Measurement, OutsidePose, Shot
from cairn_core.pairing import FARTHEST_NS

_PATIENCE = 30  # a camera may start with a few bad frames, but this many mean that all will be


class Recording:
    """`frames_dropped` and `warnings` are complete once the measurements have been read."""

    def __init__(self, source: Source, poses: OutsidePoses | None):
        self.rig, self.frame_count = source.rig, source.frame_count
        self.shots = source.shots  # not decoded
        self.frames_dropped = 0
        self.warnings = list(source.warnings)
        self._source, self._poses = source, poses
        self._offset_ns = round(source.rig.time_offset_s * 1e9)
        self._check_images()
        if self.rig.has_depth:
            self._check_depth()
        if poses:
            self._check_overlap(poses)

    def measurements(self) -> Iterator[Measurement]:
        """With outside poses, each frame comes just after its pose; frames with none are left out."""
        self.frames_dropped, self.warnings[:] = 0, self._source.warnings
        found, unposed, tally = 0, 0, DepthTally()
        for sample in self._source.samples():
            if not isinstance(sample, Shot):
                yield sample
                continue
            found += 1
            stamp_ns = sample.stamp_ns + self._offset_ns
            pose = self._poses.at(stamp_ns) if self._poses else None
            if self._poses and pose is None:
                unposed += 1
            elif frame := self._decode_or_drop(sample):
                if pose is not None:
                    yield OutsidePose(stamp_ns, pose)
                yield replace(frame, depth=tally.take(sample.depth)) if self.rig.has_depth else frame
        self.warnings += [new for new in self._source.warnings if new not in self.warnings]
        self.warnings += tally.warnings()
        if found < self.frame_count:
            self.warnings.append(f"The recording lists {self.frame_count} frames, but holds only {found}.")
        if unposed:
            self.warnings.append(
                f"{unposed} of {self.frame_count} frames have no outside pose and were left out."
            )

    def _decode_or_drop(self, shot: Shot) -> Frame | None:
        try:
            frame = shot.decode()
            check_image_size(frame, self.rig.camera)
        except InputError as error:
            if not self.frames_dropped:
                self.warnings.append(
                    f"Unusable images were skipped, first at {shot.stamp_ns / 1e9:.3f} s. {error}"
                )
            self.frames_dropped += 1
            return None
        return frame

    def _check_images(self) -> None:
        errors = []
        for shot in islice(self._source.shots(), _PATIENCE):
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
        for decode in islice(decoders, _PATIENCE):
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
