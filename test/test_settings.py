from pathlib import Path

import pytest

from cairn_bringup.config import load_config
from cairn_core.errors import InputError
from cairn_core.settings import read_configs

ROOT = Path(__file__).parents[1]


def test_set_wins_over_a_file_saved_on_windows(tmp_path):
    text = "tracking:\r\n  corners: 90\r\n  start_scale_sigma: 1e-1\r\ndepth:\r\n"
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8-sig")
    tracking = load_config([str(tmp_path / "mine.yaml")], ["tracking.corners = 200"]).tracking
    assert (tracking.corners, tracking.start_scale_sigma) == (200, 0.1)


def test_later_files_and_profiles_win_setting_by_setting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shipped").mkdir()
    (tmp_path / "shipped/board.yaml").write_text("tracking: {corners: 90, coast_s: 2}")
    (tmp_path / "a, b.yaml").write_text("tracking: {corners: 70}")
    (tmp_path / "board").write_text("tracking: {corners: 50}")

    def tracking(*names):
        return read_configs(names, tmp_path / "shipped")["tracking"]

    assert tracking("board, ./board,") == {"corners": "50", "coast_s": "2"}
    assert tracking("board", "a, b.yaml") == {"corners": "70", "coast_s": "2"}
    assert tracking("a, b.yaml", "board")["corners"] == "90"
    with pytest.raises(InputError, match=r"no profile or file called bord.*profiles: board"):
        tracking("bord")


@pytest.mark.parametrize("profile", [path.stem for path in sorted(ROOT.glob("config/*.yaml"))])
def test_each_shipped_profile_is_valid_and_changes_something(profile):
    assert load_config([profile]) != load_config()


@pytest.mark.parametrize(
    "line", ["corners: 99.5", "corners: yes", "coast_s: .nan", "coast_s: [1]", "coast_s:"]
)
def test_a_value_of_the_wrong_kind_is_refused_with_its_range(tmp_path, line):
    (tmp_path / "mine.yaml").write_text(f"tracking:\n  {line}\n")
    with pytest.raises(InputError, match=r"tracking\.co.* from \S+ to "):
        load_config([str(tmp_path / "mine.yaml")])


@pytest.mark.parametrize(
    ("text", "assignments"),
    [
        (
            "```yaml\nTracking:\n\tcoast_s:\N{NO-BREAK SPACE}1,5\t# seconds\ndepth.max_pixels: 310,000\n```",
            [],
        ),
        ("tracking: &t {coast_s: '1.5'}\ndepth: {max_pixels: 3.1e5}\nreading: {imu: null}\n---\n", []),
        ("", ["tracking.coast-s:=1,5", "depth.max_pixels='310 000'"]),
    ],
)
def test_settings_as_people_type_them(tmp_path, text, assignments):
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
    config = load_config([str(tmp_path / "mine.yaml")], [*assignments, "depth.model=None"])
    assert config == load_config([], ["tracking.coast_s=1.5", "depth.max_pixels=310000", "depth.model=none"])
    assert (config.tracking.coast_s, config.depth.max_pixels, config.depth.model) == (1.5, 310_000, "none")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tracking:\n  corners: 90\n  corners: 99\n", "line 3.*corners was given another value"),
        ("tracking:\ncorners: 90\n", "`corners: 90` where a stage belongs"),
        ("tracking:\n  corners:90\n", "a space after each colon"),
        ("tracker: {corners: 90}", "no stage called 'tracker'"),
        ("reading:\n  tum_depth_per_m: 1,000\n", "Write 1 or 1000"),
        ("reading: {image: [a, b]}", "Give one name"),
        ("depth:\n  model: none\n---\nrender: {}", "line 4.*a second document"),
    ],
)
def test_ambiguous_settings_are_refused(tmp_path, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_config([str(tmp_path / "mine.yaml")])
