"""The board as a PDF page, true to scale, with a ruler and instructions."""

from collections.abc import Iterator
from itertools import accumulate

from cairn_bringup.calibrating import board

_POINTS_PER_MM = 72 / 25.4
_SQUARE_MM = 1e3 * board.SQUARE_M
_RAISED_MM = 10.0  # makes room for the ruler and the text
_RULER_Y_MM, _TEXT_Y_MM, _LINE_MM, _FONT_MM = -79.5, -86.5, 3.6, 2.8


def sheet_pdf(paper: str) -> bytes:
    width_mm, height_mm, enlarged = board.PAPERS[paper]
    width, height, unit = (_POINTS_PER_MM * mm for mm in (width_mm, height_mm, enlarged))
    page = [f"{unit:.6f} 0 0 {unit:.6f} {width / 2:.4f} {height / 2:.4f} cm", *_pattern(), *_legend(enlarged)]
    drawing = "\n".join(page)
    return _document(
        "<< /Type /Catalog /Pages 2 0 R /ViewerPreferences << /PrintScaling /None >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width:.4f} {height:.4f}] /Contents 4 0 R "
        "/Resources << /Font << /F 5 0 R >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    )


def _pattern() -> Iterator[str]:
    """In millimetres of the smallest board, from the middle of the page, with y up."""
    for left, top, right, bottom in board.black_squares() * _SQUARE_MM:
        yield f"{left:g} {_RAISED_MM - bottom:g} {right - left:g} {bottom - top:g} re f"
    # A dot is a very short line with round ends.
    yield f"1 J {2 * board.DOT_RADIUS * _SQUARE_MM:g} w"
    centres, white = board.dots()
    for (x, y), grey in zip(centres * _SQUARE_MM, white.astype(int), strict=True):
        yield f"{grey} G {x - 0.005:.3f} {_RAISED_MM - y:g} m {x + 0.005:.3f} {_RAISED_MM - y:g} l S"


def _legend(enlarged: float) -> Iterator[str]:
    half = board.RULER_SQUARES * _SQUARE_MM / 2
    length_mm = round(2 * half * enlarged)
    yield f"0 J 0 G 0.2 w {-half} {_RULER_Y_MM} m {half} {_RULER_Y_MM} l S"
    for mm in range(0, length_mm + 1, 10):
        x, reach = mm / enlarged - half, 2.5 if mm in (0, length_mm) else 1.0
        yield f"{x:.3f} {_RULER_Y_MM - reach} m {x:.3f} {_RULER_Y_MM + reach} l S"
    yield f"BT /F {_FONT_MM} Tf {half + 1.5} {_RULER_Y_MM - 1} Td ({length_mm} mm) Tj ET"
    lines = (
        "Print at actual size on matte paper. Tape all of it to something flat and still, in bright light.",
        "Measure the ruler between its long marks, and give what you measure:   "
        f"cairn calibrate --ruler {length_mm}",
        f"Hold the rig about {length_mm / 500:.1f} m away. Tilt, turn, roll and push it for a minute. "
        "Look at the board at a slant, and bring it into each corner of the picture.",
    )
    yield f"BT /F {_FONT_MM} Tf {_LINE_MM} TL {-half} {_TEXT_Y_MM} Td"
    yield from (f"({line}) Tj T*" for line in lines)
    yield "ET"


def _document(*objects: str) -> bytes:
    parts = ["%PDF-1.6\n", *(f"{number} 0 obj\n{body}\nendobj\n" for number, body in enumerate(objects, 1))]
    *starts, end = accumulate(map(len, parts))
    index = "".join(f"{start:010d} 00000 n \n" for start in starts)
    trailer = f"trailer\n<< /Size {len(parts)} /Root 1 0 R >>\nstartxref\n{end}\n%%EOF\n"
    return "".join([*parts, f"xref\n0 {len(parts)}\n0000000000 65535 f \n", index, trailer]).encode("ascii")
