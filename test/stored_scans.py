"""Scans as a release stored them, in scans/format-N. Every later one must open them, so they never change.

`python test/stored_scans.py FOLDER` made them, and makes those of a new format. Beside each
scan, a JSON file holds what `read_all` then gave.
"""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from cairn_bringup.cli import main
from cairn_bringup.page.measures import Measures
from cairn_bringup.simulator.faults import RTK, DepthCamera, Imu
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.plan import FlightPlan
from cairn_core import masks, sensed_depth
from cairn_core.images import decode_photo
from cairn_core.scan import Scan
from cairn_core.surfels import gather, join
from cairn_depth import survey
from cairn_depth.photo import prepare
from cairn_depth.prior import guess
from cairn_depth.prior.picture import Picture
from cairn_tracking.flights import flights_of
from tiny_models import write_tiny_model

STORED = Path(__file__).parent / "scans/format-1"
PLAN = FlightPlan(
    wall_width_m=8.0,
    wall_height_m=4.5,
    distance_m=6.0,
    rows=1,
    speed_m_s=1.5,
    rest_s=1.0,
    image_size=(128, 96),
    image_rate_hz=10.0,
    imu=Imu(rate_hz=100.0),
    vibration_m_s2=0.0,
    gnss=RTK,
)
SENSED = replace(PLAN, depth_camera=DepthCamera(range_m=(0.5, 7.0), noise_px=0.0), gnss=None)
FEW = "--set=tracking.corners=60", "--set=tracking.keyframe_parallax_deg=6", "--set=depth.max_pixels=10000"
TABLES, EDITIONS = ("frames", "imu", "gnss", "pressure"), ("landed", "final", "fused")


def copy_of(name, folder):
    """Even reading a scan writes beside it."""
    return Path(shutil.copytree(STORED / name, folder, dirs_exist_ok=True))


def cairn(*arguments):
    assert main([*map(str, arguments)]) == 0


def means(table):
    """Of each field in turn, whatever it is called. Stamps count from the flight's start."""
    fields = (
        table[name] % 10**12 if table.dtype[name] == np.int64 else table[name] for name in table.dtype.names
    )
    return [np.ma.masked_invalid(field.astype(float)).mean(0).tolist() for field in fields]


def read_all(folder):
    """Figures that depend on every part of the scan, as the readers give it."""
    with Scan(folder) as scan:
        keyframes, legs = [scan.keyframe(index) for index in range(scan.keyframe_count())], list(scan.legs())
        rig, blobs = scan.rig(), [scan.depth("survey", index) for index in range(len(legs))]
        surveys = [survey.unpack(packed) for packed in blobs if packed]
        predictions = [
            guess.unpack(packed, Picture.of(prepare(keyframe, 10_000), up=np.array([0, -1.0, 0])))
            for keyframe in keyframes
            if (packed := scan.depth("prediction", keyframe.key.keyframe))
        ]
        tables = {name: np.concatenate([getattr(leg, name) for leg in legs]) for name in TABLES}
        tables["observations"] = np.concatenate([keyframe.observations for keyframe in keyframes])
        tables |= {edition: join(s.surfels for s in scan.submaps(edition)) for edition in EDITIONS}
        listing = Measures(folder, scan.poses("landed")).listing()
        return {
            "rig": [*vars(rig.camera.pinhole).values(), *rig.camera.distortion, rig.has_imu, rig.has_depth],
            "mount": rig.body_from_camera,
            "keys": [number % 10**12 for number in (*keyframes[-1].key, keyframes[-1].stamp_ns)],
            "photos": np.mean([decode_photo(keyframe.photo) for keyframe in keyframes], (0, 1, 2)),
            "depths": [sensed_depth.unpack(k.depth).mean() for k in keyframes if k.depth],
            "mask": masks.clear(scan.mask(), (128, 96)).mean(),
            "legs": np.mean([[*leg.motion, leg.time_offset_s, leg.at_rest] for leg in legs], 0),
            **{name: [len(table), means(table)] for name, table in tables.items() if len(table)},
            "poses": [scan.poses(edition).map_from_camera.mean(0) for edition in ("landed", "final")],
            "surveys": [[s.depth_m.mean(), s.sigma_m.mean(), s.typical_m, s.neighbours] for s in surveys],
            "baselines": [s.from_reference[:, :3, 3].mean(0) for s in surveys],
            "predictions": [[p.inverse_depth.mean(), p.metric] for p in predictions],
            "flights": [[f.keyframes.stop, f.shift_ns, f.progress["frames"]] for f in flights_of(scan)],
            "points": [point["map_m"] for point in listing["points"]],
            "tapes": [[tape["taped_m"], tape["ends_map_m"]] for tape in listing["tapes"]],
        }


def flat(value):
    return [n for part in value for n in flat(part)] if np.iterable(value) else [float(value)]


def make_finished():
    """One camera, with GNSS, a barometer, a mask and a network. It is refined, and has points and tapes."""
    write_flight(Path("flight"), PLAN)
    mask = np.full((96, 128), 255, np.uint8)
    mask[88:, :12] = 0
    cv2.imwrite("mask.png", mask)
    extras = "--set", "tracking.mask=mask.png", "--set", f"depth.model={write_tiny_model(Path('tiny.onnx'))}"
    cairn("map", "flight/bag", "--out", "finished", *FEW, *extras)
    cairn("refine", "finished")
    with Scan(Path("finished")) as scan:
        poses = scan.poses("final")
        places_m = gather(scan.submaps("final"), poses, 0)["position_m"].astype(float)
    measures, ends_m = Measures(Path("finished"), poses), places_m[[0, -1, len(places_m) // 2]]
    for end_m in ends_m:
        measures.put_point(end_m)
    for other in (1, 2):
        length_m = 1.01 * np.linalg.norm(ends_m[other] - ends_m[0])
        measures.add_tape(["1", str(other + 1)], f"{length_m:.3f}", sure=True)


def make_unfinished():
    """Two batteries with a depth camera, as they landed."""
    for battery in (0, 1):
        write_flight(Path(f"battery-{battery}"), replace(SENSED, battery=battery, start_s=3.0 * battery))
    cairn("map", "battery-0/bag", "--out", "unfinished", *FEW, "--set", "depth.model=none")
    cairn("track", "battery-1/bag", "--out", "unfinished", *FEW, "--set=depth.max_pixels=13000", "--resume")


if __name__ == "__main__":
    out = Path(sys.argv[1]).absolute()
    with TemporaryDirectory() as workplace:
        os.chdir(workplace)  # so that the stored settings name no path of this machine's
        for name, make in (("finished", make_finished), ("unfinished", make_unfinished)):
            make()
            (out / name).mkdir(parents=True)
            with Scan(Path(name)) as scan:
                scan._db.execute("VACUUM")
            shutil.copy(f"{name}/scan.db", out / name)
            lines = (
                f' "{part}": {json.dumps(flat(values))}' for part, values in read_all(Path(name)).items()
            )
            (out / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
