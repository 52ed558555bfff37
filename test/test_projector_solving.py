"""Solving a projector, its predicted miss, and reading the table of points."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cairn_core.errors import InputError
from cairn_core.geometry import make_pose, transform_points
from cairn_export.manifest import Z_UP_FROM_FACADE
from cairn_export.projection.point_table import read_rows
from cairn_export.projection.prediction import misses_m
from cairn_export.projection.saving import describe, folder_of
from cairn_export.projection.solving import Optics, Picks, solve
from common.projector_trials import (
    FACINGS,
    MODEL,
    ON_THE_WALL,
    SIZE_PX,
    WITH_THE_PORTICO,
    picked,
    random_projector,
    trial,
)

TRUE = random_projector(np.random.default_rng(1))
PICKS = picked(TRUE, WITH_THE_PORTICO, np.random.default_rng(2))


def test_exact_points_give_the_pose_and_the_shifted_lens():
    points_m = np.random.default_rng(0).uniform((2, -6, 2), (16, 0, 8), (60, 3))
    points_m = points_m[((TRUE.pixels(points_m) > 0) & (TRUE.pixels(points_m) < SIZE_PX)).all(1)]
    found = solve(picked(TRUE, points_m, np.random.default_rng(0), 0.0), Optics(SIZE_PX)).projector
    assert abs(TRUE.shift[1]) > 0.1
    assert (found.throw_ratio, *found.shift) == pytest.approx((TRUE.throw_ratio, *TRUE.shift), abs=1e-3)
    assert found.model_from_projector == pytest.approx(TRUE.model_from_projector, abs=0.01)


def test_the_predicted_miss_is_honest_and_grows_when_the_points_leave_the_lens_open():
    cases = (ON_THE_WALL,), (ON_THE_WALL, True, True), (WITH_THE_PORTICO,)
    results = np.array([[trial(seed, *case) for seed in range(20)] for case in cases])
    typical, bound, true_typical, true_worst = np.moveaxis(results, 2, 0)
    assert np.median(true_typical / typical, axis=1) == pytest.approx(0.9, abs=0.3)
    assert (true_worst < bound).mean(1).min() >= 0.9
    assert np.median(true_worst[0]) > 1.5 * np.median(true_worst[1:])
    assert np.median(bound[0]) > 0.15 and np.median(bound[1:]) < 0.07


@pytest.mark.parametrize(("strays", "off_px"), [([3], (15, -12)), ([0], (500, 0)), ([1, 4], (-25, 30))])
def test_mis_picked_points_are_left_out(strays, off_px):
    picks = picked(
        TRUE, np.vstack([WITH_THE_PORTICO, [(9, -1.3, 3), (12, 0, 1.2)]]), np.random.default_rng(3)
    )
    picks.pixels[strays] += off_px
    solution = solve(picks, Optics(SIZE_PX))
    assert np.flatnonzero(~solution.used).tolist() == strays
    assert np.median(misses_m(solution.projector, TRUE, MODEL, FACINGS)) < 0.015


@pytest.mark.parametrize(
    ("picks", "optics", "message"),
    [
        (Picks(PICKS.names[:5], PICKS.points_m[:5], PICKS.pixels[:5]), {}, "needs 6"),
        (picked(TRUE, np.linspace((2, 0, 2), (15, 0, 8), 7), np.random.default_rng(0)), {}, "one line"),
        (replace(PICKS, pixels=PICKS.pixels * (1, -1) + (0, 1079)), {}, "mirrored"),
        (replace(PICKS, pixels=PICKS.pixels[[3, 6, 0, 7, 5, 1, 2, 4]]), {}, "No projector fits|mis-picked"),
        (
            Picks(PICKS.names[2:], PICKS.points_m[2:], PICKS.pixels[2:] + 60 * np.eye(6, 2)[:, :1]),
            {},
            "P2.*mis-picked",
        ),
        (PICKS, {"size_px": (1280, 720)}, "does not have"),
        (PICKS, {"throw_ratio": TRUE.throw_ratio / 2}, "contradict"),
    ],
)
def test_points_that_give_no_projector_say_why(picks, optics, message):
    with pytest.raises(InputError, match=message):
        solve(picks, Optics(**{"size_px": SIZE_PX} | optics))


def test_each_programs_terms_give_the_same_pixels():
    terms, (width, height), points_m = describe(TRUE, np.eye(4)), SIZE_PX, WITH_THE_PORTICO
    expected = pytest.approx(TRUE.pixels(points_m), abs=0.02)

    def seen(camera, points_m):
        turn = Rotation.from_euler("xyz", camera["rotation_xyz_deg"], degrees=True).as_matrix()
        return transform_points(np.linalg.inv(make_pose(turn, camera["position_m"])), points_m)

    x, y, _, w = terms["obj"]["opengl_projection"] @ np.insert(seen(terms["obj"], points_m), 3, 1, axis=1).T
    assert np.column_stack([(1 + x / w) * width, (1 - y / w) * height]) / 2 - 0.5 == expected

    blender = terms["blender"]
    x, y, z = seen(blender, transform_points(Z_UP_FROM_FACADE, points_m)).T
    widths = np.column_stack([x, y]) / -z[:, None] * blender["focal_length_mm"] / blender["sensor_width_mm"]
    off_px = (widths - (blender["shift_x"], blender["shift_y"])) * (width, -width)
    assert off_px + (np.array(SIZE_PX) - 1) / 2 == expected

    u, v, z = (
        terms["opencv"]["camera_matrix"] @ transform_points(terms["opencv"]["projector_from_obj"], points_m).T
    )
    assert np.column_stack([u / z, v / z]) == expected


@pytest.mark.parametrize(
    "text",
    [
        "name,blender_x,blender_y,blender_z,projector_x,projector_y\nTür,1.5,-0.25,2,1234,56.5\n",
        "\ufeffsep=;\r\nSite visit, Monday\r\n;;\r\nName;Blender X (m);Blender Y (m);Blender Z "
        "(m);Projector X [px];"
        "Projector Y [px];\r\nTür;1,5;-0,25;2;1 234;56,5;\r\n;;;;;;\r\n",
        "ProjectorY\tProjectorX\tpoint\tblender_x\tblender_y\tblender_z\tnotes\n"
        '56.5\t1,234.0\tTür\t1.5 m\t\N{MINUS SIGN}0.25 m\t2 m\t"two\nlines"',
        "# name blender_x blender_y blender_z projector_x projector_y\n# left half\n Tür  1.5 -.25 2e0 "
        "1234 56.5",
        'name,blender_x,blender_y,blender_z,projector_x,projector_y\n"Tür","1,5","-0,25",2,1234,"56,5"\nb,1,2,3,,',
        "name,blender_x,blender_y,blender_z,projector_x,projector_y\n-,m,m,m,px,px\n"
        "Tür,1.5,-0.25,2,1234,56.5\nTotal,1.5,-0.25,2,1234,56.5\n",
    ],
)
def test_a_table_is_read_as_people_save_it(tmp_path, text):
    (tmp_path / "points.csv").write_bytes(text.encode())
    assert read_rows(tmp_path / "points.csv")[0] == [("Tür", "blender", [1.5, -0.25, 2.0], 1, [1234.0, 56.5])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y,z,projector_x,projector_y\n1,2,3,4,5", "does not say what its columns are"),
        ("elevation_x;elevation_y;projector_x;projector_y\n1.234;2;3;4", "line 2.*thousands"),
        ("elevation_x,elevation_y,projector_x,projector_y\n1,5,2,3,4", "line 2.*more cells"),
        ("elevation_x,elevation_y,projector_x,projector_y\n\n1,2,3", "line 3: projector_y is empty"),
        (
            "obj_x,obj_y,obj_z,projector_x,projector_y\n1,20 cm,3,4,5",
            "obj_y is '20 cm', not a number of metres",
        ),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_rows(tmp_path / "points.csv")


def test_a_name_stays_one_folder(tmp_path):
    assert folder_of(tmp_path, "Bühne links 2") == tmp_path / "projectors/Bühne links 2"
    for name in ("", ".", "..", "../up", "a/b", "a\\b", ".hidden", "end.", "NUL", "a\n", "a:b", "x" * 300):
        with pytest.raises(InputError, match="cannot name"):
            folder_of(tmp_path, name)
