import re
from pathlib import Path

import pytest

from cairn_bringup.config import load_config
from cairn_bringup.settings_page import settings_page
from cairn_core.errors import InputError

ROOT = Path(__file__).parents[1]


def test_set_wins_over_a_file_saved_on_windows(tmp_path):
    text = "tracking:\r\n  corners: 90\r\n  start_scale_sigma: 1e-1\r\ndepth:\r\n"
    (tmp_path / "mine.yaml").write_text(text, encoding="utf-8-sig")
    tracking = load_config(tmp_path / "mine.yaml", ["tracking.corners = 200"]).tracking
    assert (tracking.corners, tracking.start_scale_sigma) == (200, 0.1)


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
