"""Prints what each kind of sensor does to the error of synthetic flights."""

import numpy as np

from common.navigation_flights import BAROMETERS, RECEIVERS, Flight, sensors
from common.tables import print_heading, print_row

SEEDS = 12
SHAPES = {
    "facade": {},
    "wide": {"duration_s": 300.0, "width_m": 150.0},
    "climb": {"duration_s": 120.0, "width_m": 4.0, "climb_m": 100.0, "hole_s": (50.0, 70.0)},
}


def main() -> None:
    print_heading(["Sensor", *SHAPES])
    for name in [*RECEIVERS, *BAROMETERS]:
        cells = []
        for shape in SHAPES.values():
            flights = [Flight(seed, **shape) for seed in range(SEEDS)]
            with_m = np.array([f.error_m(f.adjusted(*sensors(name, f))) for f in flights])
            without_m = np.array([f.error_m(f.odometry) for f in flights])
            cells.append(
                f"{np.linalg.norm(with_m) / np.linalg.norm(without_m):.2f} ({max(with_m / without_m):.2f})"
            )
        print_row([name, *cells])


if __name__ == "__main__":
    main()
