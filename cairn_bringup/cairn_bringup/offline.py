"""A recording through the stages in one loop: what the nodes do live, with the same result every time."""

import dataclasses
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from cairn_bringup.config import Config
from cairn_bringup.meter import Meter
from cairn_bringup.recordings.recording import Recording
from cairn_bringup.run_folder import clear
from cairn_core.errors import NothingMappedError
from cairn_core.measurements import Frame
from cairn_core.records import DepthFrame, ModelView
from cairn_core.scan import Scan
from cairn_depth.depth import Depth
from cairn_fusion.fusion import Fusion
from cairn_tracking.tracker import Step, Tracker

_STORE_EVERY = 25  # keyframes, so that an interrupted run has a landed map too


def fly(
    recording: Recording, tracker: Tracker, out: Path, config: Config, meter: Meter, mapping: bool
) -> None:
    """Write `out`/scan.db. Whatever was in `out` stays until there is a keyframe to replace it with."""
    batches = _track(recording, tracker, meter)
    first = next(batches, None)
    if first is None:
        raise NothingMappedError(f"Nothing was mapped. {tracker.advice}")
    depth, fusion = Depth(config.depth), Fusion(config.fusion)
    with _new_scan(out, recording, config) as scan:
        for steps in chain([first], batches):
            while steps:  # what flows back to tracking may move the poses again
                news: list[DepthFrame | ModelView] = []
                for step in steps:
                    assert step.poses is not None
                    progress = tracker.progress(recording.frames_dropped, recording.warnings)
                    scan.append(step.keyframes, step.poses, progress)
                    meter.charge("tracking")
                    news += _map(step, depth, fusion, scan, meter) if mapping else []
                steps = _run_jobs(tracker, news, meter)
                if mapping and not steps:
                    views = [fusion.model_view(key) for key in tracker.take_wanted_views()]
                    meter.charge("fusion")
                    steps = _run_jobs(tracker, views, meter)


def _track(recording: Recording, tracker: Tracker, meter: Meter) -> Iterator[list[Step]]:
    """The steps that have keyframes or poses, in the batches that the tracker gives."""
    with tqdm(total=recording.frame_count, desc="Flying", unit=" frames", disable=None) as bar:
        for measurement in recording.measurements():
            meter.charge("reading")
            steps = [step for step in tracker.feed(measurement) if step.poses]
            meter.charge("tracking")
            if steps:
                yield steps
            if isinstance(measurement, Frame):
                bar.update()
    if steps := tracker.close():
        yield steps


def _map(step: Step, depth: Depth, fusion: Fusion, scan: Scan, meter: Meter) -> list[DepthFrame]:
    assert step.poses is not None
    depth.set_poses(step.poses)
    frames = [frame for keyframe, _ in step.keyframes for frame in depth.add(keyframe)]
    frames += depth.flush() if step.poses.closed else []
    for keyframe, packed in depth.take_surveys():
        scan.put_depth("survey", keyframe, packed)
    meter.charge("depth")
    fusion.set_poses(step.poses)
    for frame in frames:
        fusion.integrate(frame)
    if step.poses.closed or any(frame.key.keyframe % _STORE_EVERY == 0 for frame in frames):
        scan.update_map(fusion.take_update())
    meter.charge("fusion")
    return frames


def _run_jobs(tracker: Tracker, news: Sequence[DepthFrame | ModelView], meter: Meter) -> list[Step]:
    for depth in news:
        tracker.learn(depth)
    steps = []
    while job := tracker.take_job():
        steps += tracker.accept(job())
    meter.charge("tracking")
    return steps


def _new_scan(out: Path, recording: Recording, config: Config) -> Scan:
    clear(out)
    scan = Scan(out, create=True)
    scan.set_rig(recording.rig)
    for stage, settings in dataclasses.asdict(config).items():
        scan.set_note(f"settings.{stage}", settings)
    return scan
