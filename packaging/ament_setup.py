"""What every package's setup.py runs, from its own folder. The root's `pip install .` does not use it."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

manifest = ElementTree.parse("package.xml")
name = manifest.findtext("name")

# cairn_depth/node.py becomes depth_node, and cairn_bringup/replay/node.py replay_node.
programs = {
    path.parent.name.removeprefix("cairn_") + "_node": ".".join(path.with_suffix("").parts)
    for path in Path(name).rglob("node.py")
}
shared = {folder.name: sorted(map(str, folder.iterdir())) for folder in Path(name).glob("share/*")}

setup(
    name=name,
    version=manifest.findtext("version"),
    description=manifest.findtext("description"),
    license=manifest.findtext("license"),
    maintainer=manifest.findtext("maintainer"),
    packages=find_packages(),
    package_data={name: ["share/*/*", "shaders/*", "page/static/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{name}"]),
        (f"share/{name}", ["package.xml"]),
        *((f"share/{name}/{folder}", files) for folder, files in shared.items()),
    ],
    entry_points={"console_scripts": [f"{program} = {module}:main" for program, module in programs.items()]},
    # In place of a setup.cfg: `ros2 run` and `ros2 launch` look in lib/<package>.
    options={
        "install": {"install_scripts": f"$base/lib/{name}"},
        "develop": {"script_dir": f"$base/lib/{name}"},
    },
)
