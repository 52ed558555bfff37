"""A recording through the stages in one loop: what the nodes do live, with the same result every time."""

import dataclasses
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from cairn_bringup.config import Config
from cairn_bringup.meter import Meter
from cairn_bringup.recordings.recording import Recording
from cairn_bringup.run_folder import clear
from cairn_core.errors import NothingMappedError
from cairn_core.measurements import Frame
from cairn_core.scan import Scan
from cairn_depth.depth import Depth
from cairn_fusion.fusion import Fusion
from cairn_tracking.tracker import Step, Tracker

_STORE_EVERY = 25  # steps, so that an interrupted run has a landed map too


def fly(
    recording: Recording, tracker: Tracker, out: Path, config: Config, meter: Meter, mapping: bool
) -> None:
    """Write `out`/scan.db. Whatever was in `out` stays until there is a keyframe to replace it with."""
    depth, fusion = Depth(config.depth), Fusion(config.fusion)
    steps = _track(recording, tracker, meter)
    first = next(steps, None)
    if first is None:
        raise NothingMappedError(f"Nothing was mapped. {tracker.advice}")
    with _new_scan(out, recording, config) as scan:
        for step in chain([first], steps):
            assert step.poses is not None
            scan.append(
                step.keyframes, step.poses, tracker.progress(recording.frames_dropped, recording.warnings)
            )
            meter.charge("tracking")
            if not mapping:
                continue
            depth.set_poses(step.poses)
            frames = [frame for keyframe, _ in step.keyframes for frame in depth.add(keyframe)]
            frames += depth.flush() if step.poses.closed else []
            meter.charge("depth")
            fusion.set_poses(step.poses)
            for frame in frames:
                fusion.integrate(frame)
            if step.poses.closed or (frames and step.poses.revision % _STORE_EVERY == 0):
                scan.update_map(fusion.take_update())
            meter.charge("fusion")


def _track(recording: Recording, tracker: Tracker, meter: Meter) -> Iterator[Step]:
    """The steps that have keyframes or poses."""
    with tqdm(total=recording.frame_count, desc="Flying", unit=" frames", disable=None) as bar:
        for measurement in recording.measurements():
            meter.charge("reading")
            steps = [step for step in tracker.feed(measurement) if step.poses]
            meter.charge("tracking")
            yield from steps
            if isinstance(measurement, Frame):
                bar.update()
    yield from tracker.close()


def _new_scan(out: Path, recording: Recording, config: Config) -> Scan:
    clear(out)
    scan = Scan(out, create=True)
    scan.set_rig(recording.rig)
    for stage, settings in dataclasses.asdict(config).items():
        scan.set_note(f"settings.{stage}", settings)
    return scan
