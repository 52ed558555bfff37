"""What each node would take of a core in flight, from a stretch of a recording mapped here."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cairn_bringup.config import Config
from cairn_bringup.meter import Meter
from cairn_bringup.offline import fly
from cairn_bringup.recordings.recording import Recording
from cairn_core.measurements import Frame, Measurement
from cairn_core.scan import Scan
from cairn_render.backdrop import backdrop
from cairn_render.choice import choose_backend
from cairn_render.settings import RenderSettings
from cairn_render.viewer import Viewer
from cairn_tracking.tracker import Tracker

STAGES = ("tracking", "depth", "network", "fusion")

_MAPPED_S = 15  # of flight, from the first depth map on
_STRETCH_S = 8
_VIEWS = 6


class Load(NamedTuple):
    """In cores, over each stage's busiest seconds."""

    tracking: float
    depth: float
    network: float
    fusion: float
    view_s: float  # CPU time for one live view

    @property
    def stages(self) -> tuple[float, ...]:
        return tuple(getattr(self, stage) for stage in STAGES)


# A node's CPU time over its stage's in `cairn map`: messages cost more than calls. From bench/live.py.
_LIVE = Load(tracking=2.0, depth=1.3, network=1.0, fusion=3.0, view_s=1.5)


def time_stages(recording: Recording, config: Config) -> Load:
    meter = Meter()
    excerpt = _Excerpt(recording, meter)
    with tempfile.TemporaryDirectory(prefix="cairn-tune-") as folder:
        fly(excerpt, Tracker(recording.rig, config.tracking), Path(folder), config, meter, mapping=True)
        with Scan(Path(folder)) as scan:
            view_s = _time_view(scan, config.render)
    offline = [excerpt.busiest("tracking", "reading"), *map(excerpt.busiest, STAGES[1:]), view_s]
    return Load(*np.multiply(_LIVE, offline).tolist())


class _Excerpt(Recording):
    """Ends soon after mapping has begun, and reads the meter at each frame. A wait on the ground is cheap."""

    def __init__(self, whole: Recording, meter: Meter):
        vars(self).update(vars(whole))
        self._meter = meter
        self._times_s: list[float] = []
        self._readings: list[dict[str, float]] = []

    def measurements(self) -> Iterator[Measurement]:
        end_s = np.inf
        for measurement in super().measurements():
            if isinstance(measurement, Frame):
                if (now_s := measurement.stamp_ns * 1e-9) > end_s:
                    return
                self._times_s.append(now_s)
                self._readings.append(dict(self._meter.cpu_s))
                if self._meter.cpu_s["depth"]:
                    end_s = min(end_s, now_s + _MAPPED_S)
            yield measurement

    def busiest(self, *parts: str) -> float:
        times_s = np.maximum.accumulate(self._times_s)
        spent_s = np.array([sum(reading[part] for part in parts) for reading in self._readings])
        stretch_s = min(_STRETCH_S, np.ptp(times_s))
        return float((np.interp(times_s + stretch_s, times_s, spent_s) - spent_s).max() / stretch_s)


def _time_view(scan: Scan, settings: RenderSettings) -> float:
    poses, spent_s = scan.poses("landed"), []
    lens = scan.rig().camera.pinhole
    view = lens.resized(settings.width_px, round(lens.height * settings.width_px / lens.width))
    with closing(choose_backend(settings.backend)[0]) as backend:
        viewer = Viewer(backend)
        viewer.replace(scan.submaps("landed"))
        for index in np.linspace(0, len(poses) - 1, _VIEWS).astype(int):
            keyframe, began_s = scan.keyframe(index), time.process_time()
            picture = viewer.draw(poses, poses.segments[index], poses.map_from_camera[index], view)
            picture.rgb("colour", backdrop(keyframe.photo, keyframe.camera, view))
            spent_s.append(time.process_time() - began_s)
    return float(np.mean(spent_s))  # the first also takes in the map, as a view after each update does
