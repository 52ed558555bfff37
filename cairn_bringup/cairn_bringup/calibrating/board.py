"""The board: a chessboard in which some squares have a dot, so that any part of it tells where it lies.

Its frame has x along the rows, y down the columns and z into the sheet. The origin is in the middle, and the
unit is a square. Dots stand in for ChArUco's markers: a lens that is focused far away blurs the sheet by its
aperture, 2.6 mm for a Camera Module 3, which is nearly a marker's cell but a third of a dot.
"""

import numpy as np

ROWS, COLUMNS = 8, 11  # of inner corners
SQUARE_M = 0.02  # on A4 and Letter; with the rim and the ruler, it fits within the margins of both
RULER_SQUARES = 10
RIM = 0.7  # what is printed of the outermost squares
DOT_RADIUS = 0.2
# The sheet's width and height in millimetres, and how much the board is enlarged on it.
PAPERS = {
    "A4": (297.0, 210.0, 1.0),
    "Letter": (279.4, 215.9, 1.0),
    "A3": (420.0, 297.0, 1.4),
    "Tabloid": (431.8, 279.4, 1.4),
    "A2": (594.0, 420.0, 2.0),
    "A1": (841.0, 594.0, 2.8),
}

# Any 4 x 4 or 3 x 5 squares differ in two dots or more from all others, also turned or mirrored.
_CODE = ("o..o.ooo.o", ".o.o.o..oo", "ooo....oo.", "o...oooo..", "o....oooo.", "ooo.o..oo.", "o.o.ooo.o.")
DOTTED = np.array([[mark == "o" for mark in row] for row in _CODE])  # the squares between inner corners
BLACK = np.indices(DOTTED.shape).sum(axis=0) % 2 == 0

_rows, _columns = np.indices((ROWS, COLUMNS)).reshape(2, -1)
CORNERS = np.column_stack([_columns - (COLUMNS - 1) / 2, _rows - (ROWS - 1) / 2, np.zeros(ROWS * COLUMNS)])


def black_squares() -> np.ndarray:
    """(N, 4): left, top, right and bottom."""
    xs, ys = (
        np.clip(np.arange(-1, count + 1), -RIM, count - 1 + RIM) - (count - 1) / 2
        for count in (COLUMNS, ROWS)
    )
    row, column = np.nonzero(np.indices((ROWS + 1, COLUMNS + 1)).sum(axis=0) % 2 == 0)
    return np.column_stack([xs[column], ys[row], xs[column + 1], ys[row + 1]])


def dots() -> tuple[np.ndarray, np.ndarray]:
    """(N, 2) centres, and which of them are white."""
    return CORNERS.reshape(ROWS, COLUMNS, 3)[:-1, :-1, :2][DOTTED] + 0.5, BLACK[DOTTED]
