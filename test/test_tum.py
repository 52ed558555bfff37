from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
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
        CLEAN.replace(" ", ";").replace(".", ","),
        CLEAN.replace(".", ",").replace("\n", "\r"),
        "12 March, north wall\nsep=|\n\n" + CLEAN.replace(" ", "|"),
        "```\n" + CLEAN.replace("\n", " # a remark\n") + "```\n",
        CLEAN.replace("\n", "\n1790000000.5 nan nan nan nan nan nan nan\nt x y z qx qy qz qw\n", 1),
        CLEAN + "1790000002 7 8\0\0\0",
        CLEAN.replace(".", "").replace("1790000001", "1790000001000000000.000000"),
        "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z,v\n"
        "1790000000123456789,1,2,3,0,0,0,1,9\n1790000001000000000,4,5,6,1,0,0,0,9\n",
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
        (CLEAN.replace(" 4 ", " n/a "), "line 2: 'n/a' is not a number"),
        (CLEAN.replace(" ", ";").replace(";4;", ";4.602.810;"), "line 2: '4.602.810' has lost its decimal"),
        (CLEAN.replace(".123456789", "123456"), "too large for a time in seconds"),
        ("1 nan 2 3 0 0 0 1\n", "Every pose"),
        ("1 0 0 1 0 1 0 2 0 0 1 3\n", "line 1: it has 12 columns instead of 8"),
        ("when x y z qw qx qy qz\n" + CLEAN, "another order of columns, and names none for seconds"),
        ("t, x [mm], y [mm], z [mm], qx, qy, qz, qw\n" + CLEAN, "lengths in mm"),
        (CLEAN.replace("0 0 0 1", "0 0 0 0"), "length 0"),
        ("1.79E+09 1 2 3 0 0 0 1\n" * 5, "only 1 different times"),
    ],
)
def test_bad_tables_name_the_line_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_poses(write(tmp_path / "poses.tum", text))


@given(
    seed=st.integers(0, 2**32 - 1),
    separator=st.sampled_from([" ", "  ", "\t", ",", ", ", ";", "; ", "|"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n"]),
    top=st.sampled_from(["", "\ufeff", "Flight 12\n\n", "# x and y in metres\n"]),
    order=st.none() | st.permutations(range(8)),
    quote=st.sampled_from(["", '"']),
    decimal_comma=st.booleans(),
)
def test_any_way_of_saving_gives_the_same_poses(
    tmp_path_factory, seed, separator, line_end, top, order, quote, decimal_comma
):
    path, random = tmp_path_factory.getbasetemp() / "saved.tum", np.random.default_rng(seed)
    stamps_ns = START_NS + np.cumsum(random.integers(1, 10**9, 5))
    poses = make_pose(Rotation.random(5, random).as_matrix(), random.normal(0, 500, (5, 3)))
    write_poses(path, stamps_ns, poses)
    mark = "," if decimal_comma and (quote or "," not in separator) else "."
    rows = [line.replace(".", mark).split() for line in path.read_text().splitlines()]
    if order:
        rows = [[row[at] for at in order] for row in [["Time", "X", "Y", "Z", "qX", "qY", "qZ", "qW"], *rows]]
    write(path, top + line_end.join(separator.join(quote + cell + quote for cell in row) for row in rows))
    read_ns, read = read_poses(path)
    assert (read_ns == stamps_ns).all() and np.allclose(read, poses, atol=1e-8)


@given(
    at=st.integers(0, len(CLEAN)), junk=st.text('019.,;-e" #\t\n\0naif²', max_size=8), cut=st.integers(0, 9)
)
def test_a_spoilt_table_gives_rigid_poses_or_one_message(tmp_path_factory, at, junk, cut):
    path = write(tmp_path_factory.getbasetemp() / "spoilt.tum", CLEAN[:at] + junk + CLEAN[at + cut :])
    with suppress(InputError):
        assert np.allclose(np.linalg.det(read_poses(path)[1]), 1)
