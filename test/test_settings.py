import re
from pathlib import Path

import pytest

from cairn_bringup.config import load_config
from cairn_bringup.settings_page import settings_page
from cairn_core.errors import InputError
from cairn_core.settings import read_configs

ROOT = Path(__file__).parents[1]


def test_set_wins_over_a_file_saved_on_windows(tmp_path):
    text = "tracking:\r\n  corners: 90\r\n  start_scale_sigma: 1e-1\r\ndepth:\r\n"
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8-sig")
    tracking = load_config(tmp_path / "mine.yaml", ["tracking.corners = 200"]).tracking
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
        load_config(tmp_path / "mine.yaml")


def test_the_reference_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == settings_page()


def test_the_manuals_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
