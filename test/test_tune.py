"""Fitting the stages to a board, ahead of a flight and during it."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cairn_bringup.cli import main
from cairn_bringup.config import load_config
from cairn_bringup.tuning.fitting import fit_to_board
from cairn_bringup.tuning.timing import Load
from cairn_core.strain import Thermometer, give_way


def board(slowness, network=0.0):
    def measure(config):
        depth = 0.1 * config.depth.max_pixels / 420_000 * 4.5 / config.depth.spacing_deg
        net = network * (config.depth.model != "none")
        shares = 0.04 + 0.08 * config.tracking.corners / 150, depth, net, depth / 2, 0.02
        return Load(*(slowness * share for share in shares))

    return measure


def test_a_fast_board_keeps_the_defaults():
    assert fit_to_board(load_config(), 4, board(1, network=0.1)).config == load_config()


def test_the_view_gives_way_first_then_the_network_and_depth_and_tracking_last():
    default = load_config()
    view, network, depth, tracking = (
        fit_to_board(default, cores, board(slowness, network=0.11))
        for slowness, cores in ((4, 2.3), (4, 1.8), (6, 1.8), (8, 4))
    )
    assert view.config.render.rate_hz < default.render.rate_hz
    assert (view.config.depth, view.config.tracking) == (default.depth, default.tracking)
    assert (network.config.depth.model, network.config.depth.spacing_deg) == ("none", 4.5)
    assert depth.config.depth.spacing_deg > 4.5 and depth.config.tracking == default.tracking
    assert depth.mapping_fits(1.8)
    assert tracking.config.tracking.corners == 80 and tracking.tracking_fits(4)


def test_fusion_has_one_core_however_many_there_are():
    fit = fit_to_board(
        load_config(), 8, lambda config: board(1)(config)._replace(fusion=board(16)(config)[3])
    )
    assert fit.load.fusion < 0.75 < board(16)(load_config()).fusion


def test_the_command_writes_a_profile_and_says_when_nothing_fits(flight, tmp_path, capsys):
    out, bag = tmp_path / "board.yaml", str(flight / "bag")
    light = ["depth.spacing_deg=8", "depth.max_pixels=150000", "tracking.corners=80"]
    assert (
        main(["tune", bag, "--out", str(out), "--cores", "0.01", *(f"--set={each}" for each in light)]) == 0
    )
    said = capsys.readouterr().out
    assert "Tracking does not fit" in said and "Mapping does not fit" in said
    assert "The network did not run" in said
    assert "corners: 60" in out.read_text() and "max_pixels: 120000" in out.read_text()
    assert load_config([str(out)]).tracking.corners == 60


@pytest.mark.parametrize(
    ("name", "message"), [("mine.yaml", "did not write it"), ("no/such.yaml", "Cannot write")]
)
def test_nobody_elses_file_is_replaced(name, message, tmp_path, capsys):
    (tmp_path / "mine.yaml").write_text("depth: {}")
    assert main(["tune", "--out", str(tmp_path / name)]) == 2
    assert message in capsys.readouterr().err
    assert (tmp_path / "mine.yaml").read_text() == "depth: {}"


def test_a_board_stays_hot_until_its_processor_has_cooled(tmp_path):
    for number, kind in enumerate(("cpu-thermal", "x86_pkg_temp")):
        (zone := tmp_path / f"thermal_zone{number}").mkdir()
        (zone / "type").write_text(f"{kind}\n")
        (zone / "temp").write_text("95000\n")
    thermometer, verdicts = Thermometer(tmp_path), []
    for heat_c in (76, 79, 76, 70):
        (tmp_path / "thermal_zone0/temp").write_text(f"{heat_c * 1000}\n")
        verdicts.append(thermometer.is_hot())
    assert verdicts == [False, True, True, False]


def test_giving_way_binds_the_calling_thread_alone():
    before = os.nice(0)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(give_way, "depth").result()
        assert thread.submit(os.nice, 0).result() == min(before + 6, 19)
    assert os.nice(0) == before
