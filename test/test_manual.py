"""The manual against the code."""

import re
from pathlib import Path

import pytest

from cairn_bringup.cli import main
from cairn_bringup.settings_page import settings_page

ROOT = Path(__file__).parents[1]


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == settings_page()


def test_links_lead_to_a_file_and_a_heading():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "bench/README.md"]:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name} links to {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name} links to {name}#{anchor}"


def test_the_code_names_only_pages_that_exist():
    for pattern in ("cairn_*/**/*.py", "bench/**/*.py", "launch/*.yaml", "config/*.*"):
        for file in ROOT.glob(pattern):
            for page in re.findall(r"docs/\w+\.md", file.read_text()):
                assert (ROOT / page).exists(), f"{file} names {page}"


def test_every_command_is_described_with_its_options(capsys):
    def help_of(*command):
        with pytest.raises(SystemExit):
            main([*command, "--help"])
        return capsys.readouterr().out

    sections = (ROOT / "docs/commands.md").read_text().split("\n## ")
    commands = re.findall(r"^ {4}(\w+)", help_of(), re.MULTILINE)
    assert "map" in commands
    for command in commands:
        [section] = [text for text in sections if f"`cairn {command}`" in text.splitlines()[0]]
        options = set(re.findall(r"^  (--[\w-]+)", help_of(command), re.MULTILINE))
        assert options <= set(re.findall(r"--[\w-]+", section)), command
