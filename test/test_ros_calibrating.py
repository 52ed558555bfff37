"""`cairn calibrate` on a live rig."""

import sys

from ros_graph import Graph, PlayedRig

from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.waved_bag import write_waving
from cairn_bringup.simulator.waving import Waving

_BRIEFLY = """
from cairn_bringup.calibrating.live import waved_rig
from cairn_bringup.calibrating.views import gather_views
from cairn_bringup.recordings.opening import open_source
from cairn_bringup.recordings.settings import ReadingSettings

with waved_rig(ReadingSettings(), [], [(0.3, "Tilt it."), (1.0, "Roll it.")]) as bag:
    views = gather_views(open_source(bag, [], ReadingSettings()).samples(), [])
assert len(views.times_s) and len(views.imu_times_s)
"""


def test_an_uncalibrated_rig_is_found_and_recorded_under_prompts(tmp_path):
    write_waving(tmp_path / "bag", Waving(FlightPlan(), duration_s=1.0))
    with Graph(tmp_path) as graph:
        rig, user = PlayedRig(graph, tmp_path / "bag"), graph.start(sys.executable, "-c", _BRIEFLY)
        messages = list(rig.messages)

        def played_to_the_end():
            rig.messages = rig.messages or list(messages)
            rig.play(1, paced=False)
            return user.poll() is not None

        graph.until(played_to_the_end, may_end=True)
        said = user.said()
        assert user.returncode == 0, said
    assert "camera on /camera/image_raw/compressed, and the IMU on /imu/data_raw" in said
    assert said.index("Tilt it.") < said.index("Roll it.") < said.index("Done.")
