"""The prior in whole runs."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from cairn_bringup import mapper
from cairn_bringup.finishing import finish
from cairn_bringup.simulator.faults import Route, Stop
from cairn_bringup.simulator.flight import write_flight
from cairn_bringup.simulator.plan import stamp_ns
from cairn_bringup.simulator.simulation import Simulation
from cairn_core.errors import InputError, NothingMappedError
from cairn_depth.prior.prior import PERIOD_S, REJECTED
from common.bent_truth import map_flight, poses_between, surfels_of
from prior_scenes import BLANK
from tiny_models import write_tiny_model

STOP = Stop(at_s=9.0, lasts_s=5.0)
PLAN = replace(BLANK, route=Route(stops=(STOP,), calm_s=((8.0, 15.0),)), start_s=3.0)


@pytest.fixture(scope="module")
def simulation():
    return Simulation(PLAN)


@pytest.fixture(scope="module")
def blank_flight(tmp_path_factory):
    write_flight(folder := tmp_path_factory.mktemp("blank"), PLAN)
    return folder


@pytest.fixture(scope="module")
def run(blank_flight, simulation, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return out, map_flight(blank_flight / "bag", blank_flight / "truth.tum", simulation, out)


@pytest.mark.parametrize("edition", ["landed", "final"])
def test_a_blank_third_has_no_hole_and_nothing_is_inferred_off_the_building(run, simulation, edition):
    surfels = surfels_of(run[0], edition)
    inferred = surfels["inferred"] > 0
    x_m, z_m = np.mgrid[4.6:7.4:0.1, 1.0:6.0:0.1].reshape(2, -1)
    plaster_m = np.column_stack([x_m, 0 * x_m, z_m])
    assert np.mean(KDTree(surfels["position_m"][inferred]).query(plaster_m)[0] < 0.15) > 0.9
    assert np.mean(simulation.surface.distance_m(surfels["position_m"][inferred].astype(float)) < 0.15) > 0.97


def test_finishing_needs_no_network_and_the_report_counts_the_passes(run):
    out, report = run
    before = (out / "surfels.ply").read_bytes()
    assert 0 < report["inferred_frames"] <= report["network_passes"] < report["duration_s"] / PERIOD_S + 2
    assert report["cpu_s"]["network"] > 0 and not report["warnings"]
    assert finish(out)["cpu_s"]["network"] == 0 and (out / "surfels.ply").read_bytes() == before


def test_a_nonsense_network_leaves_the_map_as_stereo_made_it(run, blank_flight, simulation, tmp_path):
    model = write_tiny_model(tmp_path / "tiny.onnx")
    report = map_flight(blank_flight / "bag", blank_flight / "truth.tum", simulation, tmp_path, model)
    assert report["warnings"] == [REJECTED]
    for edition in ("landed", "final"):
        ours, theirs = (surfels_of(out, edition) for out in (tmp_path, run[0]))
        assert ours.tobytes() == theirs[theirs["inferred"] == 0].tobytes()


def test_a_bad_model_is_refused_before_anything_is_written(blank_flight, simulation, tmp_path):
    (tmp_path / "bad.onnx").write_text("no model")
    with pytest.raises(InputError, match=r"bad\.onnx"):
        map_flight(blank_flight / "bag", None, simulation, tmp_path / "out", tmp_path / "bad.onnx")
    assert not (tmp_path / "out").exists()


def test_stereo_measures_what_it_held_back_while_the_drone_still_hovers(
    blank_flight, simulation, tmp_path, monkeypatch
):
    wait, flushed = mapper.Mapper.wait, []

    def watched(self, now_s):
        frames = wait(self, now_s)
        flushed.extend((now_s, frame) for frame in frames)
        return frames

    monkeypatch.setattr(mapper.Mapper, "wait", watched)
    poses = poses_between(blank_flight, 7.0, 13.0, tmp_path / "poses.tum")
    map_flight(blank_flight / "bag", poses, simulation, tmp_path, "none")
    assert len(flushed) == 4 and flushed[-1][1].depth_m.any()
    assert stamp_ns(STOP.at_s + 1) * 1e-9 < flushed[0][0] < stamp_ns(STOP.at_s + 3) * 1e-9


def test_a_recording_that_only_hovers_is_mapped_by_a_metric_model(blank_flight, simulation, tmp_path):
    given = blank_flight / "bag", poses_between(blank_flight, 9.3, 13.0, tmp_path / "poses.tum"), simulation
    with pytest.raises(NothingMappedError):
        map_flight(*given, tmp_path / "off", "none")
    map_flight(*given, tmp_path, metric=True)
    for edition in ("landed", "final"):
        surfels = surfels_of(tmp_path, edition)
        assert len(surfels) > 8000 and surfels["inferred"].all()
        assert np.median(simulation.surface.distance_m(surfels["position_m"].astype(float))) < 0.5
