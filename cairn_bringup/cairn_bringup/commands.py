"""What each `cairn` command does, once its arguments are parsed."""

from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

import cv2

from cairn_bringup.config import Config, load_config
from cairn_bringup.doctor.mapping import explained, watched
from cairn_bringup.doctor.retiming import retimed
from cairn_bringup.finished_scan import is_finished
from cairn_bringup.finishing import finish
from cairn_bringup.inspected import InDegreesError, Inspected
from cairn_bringup.meter import Meter
from cairn_bringup.offline import fly
from cairn_bringup.recordings.opening import open_recording, open_source
from cairn_bringup.recordings.recording import Recording
from cairn_bringup.recordings.source import Source
from cairn_bringup.repeats import NOTHING_NEW
from cairn_bringup.resuming import check_new, open_past
from cairn_bringup.run_folder import refuse_faulty
from cairn_bringup.summary import summary
from cairn_core.errors import InputError
from cairn_depth import warm_up as depth_kernels
from cairn_depth.network.opening import check_model
from cairn_fusion import warm_up as fusion_kernels
from cairn_render import warm_up as render_kernels
from cairn_tracking import warm_up as tracking_kernels
from cairn_tracking.airframe import check_mask
from cairn_tracking.checkup.calibration import STATE_OFFSET
from cairn_tracking.past import Past

cv2.setNumThreads(1)  # at these image sizes its threads cost more CPU than they save


def warm_up(surface: bool) -> None:
    for kernels in [tracking_kernels] + [depth_kernels, fusion_kernels, render_kernels] * surface:
        kernels.warm_up()


def map_recording(given: Namespace) -> None:
    meter, config = Meter(), load_config(given.config, given.set)
    past = open_past(given.out, given.poses) if given.resume else None
    if not past:
        check_new(given.out, given.overwrite)
    check_mask(config.tracking.mask)
    if given.surface:
        check_model(config.depth.model)
    recording = _open(given, config)
    if past:
        past.check(recording.rig, given.poses is not None)
    warm_up(given.surface)
    meter.charge("startup")
    try:
        with nullcontext() if given.poses else explained(given.input, given.calibration, config):
            added = _fly(recording, given, config, past, meter)
    except InputError as error:
        if STATE_OFFSET not in str(error) or not (source := retimed(_source(given, config))):
            raise
        with explained(given.input, given.calibration, config):
            added = _fly(Recording(source, None), given, config, past, meter)
    if not added:
        print(NOTHING_NEW.format(given.out))
        if is_finished(given.out):
            return
    _conclude(finish(given.out, meter, given.surface), given.out)


def _fly(recording: Recording, given: Namespace, config: Config, past: Past | None, meter: Meter) -> bool:
    def attempt(in_degrees: bool) -> bool:
        tracker = Inspected(recording.rig, config.tracking, given.poses is not None, past)
        tracker.inspector.units.in_degrees = in_degrees
        return fly(recording, tracker, given.out, config, meter, given.surface)

    try:
        return attempt(in_degrees=False)
    except InDegreesError:
        return attempt(in_degrees=True)


def _open(given: Namespace, config: Config) -> Recording:
    if given.poses:
        return open_recording(given.input, given.calibration, given.poses, config.reading)
    return Recording(_source(given, config), None)


def _source(given: Namespace, config: Config) -> Source:
    return watched(open_source(given.input, given.calibration, config.reading, needs_imu=True))


def finish_scan(given: Namespace) -> None:
    _conclude(finish(given.folder), given.folder)


def _conclude(report: dict, folder: Path) -> None:
    print(summary(report, folder))
    refuse_faulty(report)
