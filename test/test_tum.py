import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cairn_core.errors import InputError
from cairn_core.geometry import make_pose
from cairn_core.tum import read_poses, write_poses
from recording_makers import START_NS, write

CLEAN = "1790000000.123456789 1 2 3 0 0 1 0\n1790000001 4 5 6 0 0 0 1\n"


def test_poses_come_back_with_every_nanosecond(tmp_path):
    stamps_ns = [-1, 0, 7, START_NS]
    poses = make_pose(Rotation.random(4, 0).as_matrix(), np.arange(12).reshape(4, 3))
    write_poses(tmp_path / "poses.tum", stamps_ns, poses)
    read_ns, read = read_poses(tmp_path / "poses.tum")
    assert read_ns.tolist() == stamps_ns and np.allclose(read, poses, atol=1e-8)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# a, comment\n\n" + CLEAN.replace("\n", "\n  \n"),
        "t x y z qx qy qz qw\n" + CLEAN.replace(" ", " \t "),
        CLEAN.replace(" ", ", ").replace("\n", ",\n") + ",,,\n",
        "".join('"' + line.replace(" ", '";"') + '"\n' for line in CLEAN.splitlines()),
        CLEAN.replace("1790000000.123456789", "1.790000000123456789e+09"),
    ],
)
def test_tables_as_other_programs_save_them(tmp_path, text):
    stamps_ns, poses = read_poses(write(tmp_path / "poses.tum", text))
    assert stamps_ns.tolist() == [START_NS, 1790000001 * 10**9]
    assert np.allclose(poses[0], [[-1, 0, 0, 1], [0, -1, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# nothing\n", "no rows"),
        (CLEAN + "1790000002 4 5\n", "line 3: it has 3 columns"),
        (CLEAN + "oops 4 5 6 0 0 0 1\n", "line 3: 'oops' is not a number"),
        (CLEAN.replace(" 4 ", " nan "), "line 2: 'nan' is not a number"),
        (CLEAN.replace(" ", ";").replace(".", ","), "line 1: .* is not a number"),
        (CLEAN.replace(".", ""), "too large for a time in seconds"),
        (CLEAN.replace("0 0 0 1", "0 0 0 0"), "length 0"),
        ("1.79E+09 1 2 3 0 0 0 1\n" * 5, "only 1 different times"),
    ],
)
def test_bad_tables_name_the_line_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_poses(write(tmp_path / "poses.tum", text))
