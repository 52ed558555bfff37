"""Default settings on recordings that Cairn's own simulator did not make."""

from cairn_bringup.cli import main
from common.reference import score_run


def mapped(shared, out, name, recording=".", poses=False):
    folder = shared / "data" / name
    more = ["--poses", str(folder / "truth.tum")] if poses else []
    assert main(["map", str(folder / recording), "--out", str(out), *more]) == 0
    return score_run(shared / "tools", shared / "data" / name, out)


def test_a_simulated_brick_facade(shared, tmp_path):
    result = mapped(shared, tmp_path, "facade_brick", "bag")
    assert result["tracked"] >= 0.98 and result["ate_m"] <= 0.012
    assert result["f_score"] >= 0.90 and result["relief_recall"] >= 0.85


def test_a_real_drone_in_a_dim_hall(shared, tmp_path):
    result = mapped(shared, tmp_path, "euroc_mh05")
    assert result["tracked"] >= 0.98 and result["ate_m"] <= 0.079


def test_photographs_of_a_real_church(shared, tmp_path):
    result = mapped(shared, tmp_path, "herz_jesu", poses=True)
    assert result["landmarks_covered"] >= 0.95 and result["landmarks_clean"] >= 0.70
