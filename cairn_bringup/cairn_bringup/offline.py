"""A recording through the stages in one loop: what the nodes do live, with the same result every time."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from cairn_bringup.config import Config
from cairn_bringup.mapper import Mapper
from cairn_bringup.meter import PARTS, Meter
from cairn_bringup.recordings.recording import Recording
from cairn_bringup.repeats import held_spans, without
from cairn_bringup.run_folder import clear
from cairn_core.errors import NothingMappedError
from cairn_core.measurements import Frame, Measurement
from cairn_core.records import DepthFrame, ModelView
from cairn_core.scan import Scan
from cairn_depth.network.opening import NoWeightsError, open_network
from cairn_depth.network.prediction import Predictor
from cairn_tracking.claim import claimed
from cairn_tracking.past import Past
from cairn_tracking.tracker import Step, Tracker

Batch = tuple[float, list[Step]]


def fly(
    recording: Recording,
    tracker: Tracker,
    out: Path,
    config: Config,
    meter: Meter,
    mapping: bool,
    network: Predictor | None = None,
) -> bool:
    """Write `out`/scan.db. Whatever was in `out` stays until there is a keyframe to replace it with.

    A tracker with a past adds to it instead; the result is False if it held the recording already.
    A `network` takes the place of the one that the settings name.
    """
    network, warnings = _open(config.depth.model) if mapping and not network else (network, [])
    meter.charge("startup")
    held = held_spans(recording, out) if tracker.past else []
    batches = _track(without(_shown(recording), held), tracker, meter)
    if not (first := next((batch for batch in batches if batch[1]), None)):
        if held:
            return False
        unchanged = f" The scan in {out} is as it was." * bool(tracker.past)
        reasons = " ".join([tracker.advice, *recording.warnings])
        raise NothingMappedError(f"Nothing was mapped. {reasons}{unchanged}")
    with _reopened(tracker.past) if tracker.past else _new_scan(out, recording) as scan, claimed(out):
        assert first[1][0].poses
        scan.set_note("scan", first[1][0].poses.scan)  # by which a second battery's nodes find the map
        for stage, settings in dataclasses.asdict(config).items():
            scan.set_note(f"settings.{stage}", settings)
        scan.set_note("network", scan.note("network", {}) | {"warnings": warnings})
        mapper = Mapper(scan, config, meter, network) if mapping else None
        _store(chain([first], batches), recording, tracker, scan, mapper, meter)
    return True


def _store(
    batches: Iterable[Batch],
    recording: Recording,
    tracker: Tracker,
    scan: Scan,
    mapper: Mapper | None,
    meter: Meter,
) -> None:
    if mapper and tracker.past:
        mapper.restore(tracker.past.poses)
    for now_s, steps in batches:
        while steps:  # what flows back to tracking may move the poses again
            news: list[DepthFrame] = []
            for step in steps:
                assert step.poses is not None
                progress = tracker.progress(recording.frames_dropped, recording.warnings)
                scan.append(step.keyframes, step.poses, progress)
                meter.charge("tracking")
                keyframes = [keyframe for keyframe, _ in step.keyframes]
                news += mapper.add(keyframes, step.poses, now_s) if mapper else []
            steps = _run_jobs(tracker, news, meter)
            if mapper and not steps:
                steps = _run_jobs(tracker, mapper.model_views(tracker.take_wanted_views()), meter)
        for frame in mapper.wait(now_s) if mapper else []:
            tracker.learn(frame)
    if mapper:
        mapper.store()


def _open(model: str) -> tuple[Predictor | None, list[str]]:
    try:
        return None if model == "none" else open_network(model), []
    except NoWeightsError as error:
        return None, [str(error)]


def _shown(recording: Recording) -> Iterator[Measurement]:
    with tqdm(total=recording.frame_count, desc="Flying", unit=" frames", disable=None) as bar:
        for measurement in recording.measurements():
            yield measurement
            if isinstance(measurement, Frame):
                bar.update()


def _track(measurements: Iterable[Measurement], tracker: Tracker, meter: Meter) -> Iterator[Batch]:
    """The time of each frame, and of each batch of steps that have keyframes or poses, with those steps."""
    now_s = 0.0
    for measurement in measurements:
        meter.charge("reading")
        steps = [step for step in tracker.feed(measurement) if step.poses]
        meter.charge("tracking")
        # The time is that of the frame before: this one may yet become a keyframe, and end a lull.
        if steps or isinstance(measurement, Frame):
            yield now_s, steps
        if isinstance(measurement, Frame):
            now_s = measurement.stamp_ns * 1e-9
    if steps := tracker.close():
        yield now_s, steps


def _run_jobs(tracker: Tracker, news: Sequence[DepthFrame | ModelView], meter: Meter) -> list[Step]:
    for depth in news:
        tracker.learn(depth)
    steps = []
    while job := tracker.take_job():
        steps += tracker.accept(job())
    meter.charge("tracking")
    return steps


def _reopened(past: Past) -> Scan:
    scan = Scan(past.folder)
    past.reopen(scan)
    for part in PARTS:  # of a live flight's nodes; the report's add up to this command's own
        scan.set_note(f"cpu_s.{part}", 0.0)
    return scan


def _new_scan(out: Path, recording: Recording) -> Scan:
    clear(out)
    scan = Scan(out, create=True)
    scan.set_rig(recording.rig)
    return scan
