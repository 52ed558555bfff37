"""What pyproject.toml and the package.xml files declare, against what the source imports."""

import ast
import re
import sys
import tomllib
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PACKAGES = sorted(path.parent.name for path in ROOT.glob("cairn_*/setup.py"))
MODULES = {"opencv-python-headless": "cv2", "pillow": "PIL", "protobuf": "google", "pyyaml": "yaml"}
FROM_PIP = {
    MODULES.get(name, name.replace("-", "_"))
    for name in (re.match(r"[\w-]+", requirement)[0] for requirement in PROJECT["dependencies"])
}
FOR_LAUNCH_FILES = {"launch", "launch_ros", "launch_yaml", "ros2launch"}


@cache
def imported(package):
    names = set()
    for file in (ROOT / package / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {package}


@pytest.mark.parametrize("package", PACKAGES)
def test_a_manifest_names_what_its_package_imports_and_pip_does_not_bring(package):
    declared = {each.text for each in ElementTree.parse(ROOT / package / "package.xml").iter("exec_depend")}
    assert declared - FOR_LAUNCH_FILES == imported(package) - FROM_PIP


def test_every_dependency_is_imported():
    assert not FROM_PIP.difference(*map(imported, PACKAGES))


def test_everything_has_one_version():
    messages = tomllib.loads((ROOT / "packaging/pyproject.toml").read_text())["project"]
    versions = {ElementTree.parse(path).findtext("version") for path in ROOT.glob("cairn_*/package.xml")}
    assert versions == {PROJECT["version"]} == {messages["version"]}
