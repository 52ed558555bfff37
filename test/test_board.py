"""The calibration board: its printed sheet, and finding it in pictures."""

import cv2
import numpy as np
import pypdfium2
import pytest

from cairn_bringup.calibrating import board
from cairn_bringup.calibrating.detection import detect_board
from cairn_bringup.cli import main
from cairn_bringup.simulator.board_film import BoardFilm
from cairn_bringup.simulator.faults import Imaging
from cairn_bringup.simulator.plan import FlightPlan
from cairn_bringup.simulator.waving import Hand, HandMotion, Sheet, Waving
from cairn_core.geometry import invert

PX_PER_MM = 2.5


def printed(folder, paper):
    """As PDFium draws it, and its text."""
    assert main(["calibrate", "--print", str(folder / "board.pdf"), "--paper", paper]) == 0
    (page,) = pypdfium2.PdfDocument(folder / "board.pdf")
    picture = page.render(scale=PX_PER_MM * 25.4 / 72, grayscale=True).to_numpy()
    return np.array(picture).squeeze(), page.get_textpage().get_text_bounded()


@pytest.fixture(scope="module")
def sheet(tmp_path_factory):
    grey, _ = printed(tmp_path_factory.mktemp("sheet"), "A4")
    return grey, detect_board(grey).pixels


@pytest.mark.parametrize(
    ("paper", "smallest_mm", "square_mm"),
    [
        ("A4", (210, 279.4), 20),
        ("letter", (210, 279.4), 20),
        ("A3", (279.4, 420), 28),
        ("A1", (594, 841), 56),
    ],
)
def test_the_sheet_is_true_to_scale_and_clear_of_the_margins(tmp_path, paper, smallest_mm, square_mm):
    grey, text = printed(tmp_path, paper)
    corners_mm = detect_board(grey).pixels / PX_PER_MM
    assert corners_mm - corners_mm.mean(axis=0) == pytest.approx(square_mm * board.CORNERS[:, :2], abs=0.3)
    ink_mm = abs(np.argwhere(grey < 200) - np.array(grey.shape) / 2).max(axis=0) / PX_PER_MM
    assert (ink_mm < np.array(smallest_mm) / 2 - 6.35).all()
    below = grey[round((corners_mm[-1, 1] + 0.8 * square_mm) * PX_PER_MM) :] < 220
    ruler_mm = max(np.diff(np.flatnonzero(~row)).max() - 1 for row in below) / PX_PER_MM
    assert ruler_mm == pytest.approx(10 * square_mm, abs=1.5)
    assert f"--ruler {10 * square_mm}" in text


def test_a_file_in_the_way_or_an_unknown_paper_is_refused(tmp_path, capsys):
    (path := tmp_path / "board.pdf").write_text("mine")
    assert main(["calibrate", "--print", str(path)]) == 2
    assert main(["calibrate", "--print", str(path), "--overwrite", "--paper", "B5"]) == 2
    assert path.read_text() == "mine"
    assert "A4, Letter" in capsys.readouterr().err


@pytest.mark.parametrize("turn_deg", [10, 95, 200, 315])
def test_part_of_a_turned_and_blurred_sheet_is_named_rightly(sheet, turn_deg):
    grey, corners = sheet
    warp = np.vstack([cv2.getRotationMatrix2D((250, 330), turn_deg, 0.7), (3e-4, 2e-4, 1)])
    warp[:2] -= np.outer((130, 200), warp[2])
    found = detect_board(cv2.GaussianBlur(cv2.warpPerspective(grey, warp, (200, 200)), (0, 0), 2.0))
    seen = np.isfinite(found.pixels[:, 0])
    assert 20 <= seen.sum() < 50
    assert found.pixels[seen] == pytest.approx(
        cv2.perspectiveTransform(corners[None], warp)[0, seen], abs=0.25
    )
    assert not found.mirrored


def test_a_mirror_image_is_known_and_other_patterns_are_not_taken_for_it(sheet):
    assert detect_board(sheet[0][:, ::-1].copy()).mirrored
    chessboard = (255 * ((np.indices((480, 640)) // 40).sum(axis=0) % 2)).astype(np.uint8)
    noise = np.random.default_rng(0).integers(0, 256, (480, 640), np.uint8)
    for other in (chessboard, noise, 255 - sheet[0][:, ::-1], noise[:3, :5].copy(), 0 * noise):
        assert detect_board(other) is None


@pytest.mark.parametrize("fisheye", [False, True])
def test_corners_lie_where_the_rolling_shutter_puts_them(fisheye):
    flight = FlightPlan(imaging=Imaging(fisheye, readout_s=0.04, exposure_s=0.005))
    waving = Waving(flight, hand=Hand(0.3), sheet=Sheet(stretch=0, bend_m=0))
    film, motion, camera = BoardFilm(waving), HandMotion(waving), waving.rig.camera
    for time_s in (3.0, 11.0, 20.0):
        pixels = detect_board(cv2.imdecode(np.frombuffer(film.take(time_s), np.uint8), 0)).pixels
        seen = np.isfinite(pixels[:, 0])
        poses = invert(motion.board_from_camera(time_s + 0.04 * (pixels[seen, 1] / 479 - 0.5)))
        points = np.einsum("nij,nj->ni", poses[:, :3, :3], 0.02 * board.CORNERS[seen]) + poses[:, :3, 3]
        assert np.percentile(np.linalg.norm(camera.project(points) - pixels[seen], axis=1), 90) < 0.15
