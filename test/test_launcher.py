"""Which ends of a node `cairn launch` answers with a restart. The nodes here are shell scripts."""

import os

import pytest
import yaml

from cairn_bringup import SHARE, launcher, restarts
from cairn_bringup.launch_file import Program
from cairn_core.errors import CairnError

pytest.importorskip("rclpy")

CRASH = "echo >> lives; kill -SEGV $$"
IDLE = "exec sleep 600"
OUTLASTS_THE_LOOP = 'until [ "$(cat lives | wc -l)" = 11 ]; do sleep 0.05; done; sleep 0.5'


@pytest.fixture
def launch(tmp_path, monkeypatch):
    def launch(**scripts):
        programs = [
            Program(name, ["sh", "-c", script], dict(os.environ), {}, name in ends, name not in ends)
            for name, script in scripts.items()
        ]
        monkeypatch.setattr(launcher, "read_launch", lambda *_: programs)
        return launcher.launch("drone", [])

    ends = "replay_node", "pilot"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(launcher, "DELAY_S", 0.0)
    (tmp_path / "lives").touch()
    return launch


@pytest.mark.parametrize("graph", [{"tracking_node": CRASH}, {"fusion_node": CRASH, "replay_node": IDLE}])
def test_a_crash_loop_ends_a_graph_that_needs_the_node(graph, launch, tmp_path):
    with pytest.raises(CairnError, match=f"{next(iter(graph))} was ended by signal 11") as raised:
        launch(depth_node=IDLE, **graph)
    assert raised.value.exit_code == 1
    assert len((tmp_path / "lives").read_text()) == 1 + restarts.MOST_RESTARTS


def test_a_flight_goes_on_without_a_live_map_that_keeps_crashing(launch, capsys):
    assert launch(fusion_node=CRASH, pilot=OUTLASTS_THE_LOOP) == 0
    assert capsys.readouterr().err.count("It is started again.") == restarts.MOST_RESTARTS


def test_bad_input_is_not_tried_again(launch, tmp_path, capsys):
    with pytest.raises(CairnError, match=r"^Bad\.$") as raised:
        launch(depth_node='echo >> lives; printf Bad. > "$CAIRN_ERROR_FILE"; exit 2', tracking_node=IDLE)
    assert (raised.value.exit_code, (tmp_path / "lives").read_text(), capsys.readouterr().err) == (
        2,
        "\n",
        "",
    )


def test_ros2_launch_is_told_the_same_limits():
    entries = yaml.safe_load((SHARE / "launch/drone.launch.yaml").read_text())["launch"]
    ours = [entry["node"] for entry in entries if entry.get("node", {}).get("pkg", "").startswith("cairn_")]
    limits = {(node["respawn_delay"], node["respawn_max_retries"], node.get("on_exit")) for node in ours}
    assert limits == {(restarts.DELAY_S, restarts.MOST_RESTARTS, None)}
