"""GNSS and barometer as factors on keyframes' poses, and the map's place on Earth.

There are up to three channels: the receiver's east and north, its altitude, and the barometer's height. A
channel's unknowns are the map's yaw, the sensor's own (see `channel.py`), and its wander at each row.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from cairn_core.earth import local_from_place, place_from_local
from cairn_core.geometry import Pose
from cairn_tracking.flights import during, split
from cairn_tracking.navigation.channel import OFFSET, OWN, SCALE, YAW, Channel, fit_channel, view
from cairn_tracking.navigation.readings import FlownPath, read_barometer, read_gnss

_CAUTION = 1.5  # on the measured noise: too little trust costs less than too much
_HUBER_SIGMAS = 2.5
_LEAST_HEADING_SIGMA_DEG, _MOST_HEADING_SIGMA_DEG = 0.1, 15.0  # no map is straighter than the least


class Navigation:
    """Measures the sensors against the poses that it is given, so give it poses that they have not yet bent.

    Nodes are keyframes of one frame, z up, in time order. Either table may be empty. Each flight has its
    own channels: weather, satellites and an RTK base change between batteries.
    """

    def __init__(self, stamps_ns: np.ndarray, map_from_body: Pose, gnss: np.ndarray, pressure: np.ndarray):
        self._first = 6 * len(stamps_ns)
        self._factors: list[_Factors] = []
        self.unknowns = np.empty(0)
        for rows in split(stamps_ns):
            if len(np.unique(flown_ns := stamps_ns[rows])) > 1:
                self._add(rows, flown_ns, map_from_body, during(gnss, flown_ns), during(pressure, flown_ns))

    def _add(
        self,
        rows: np.ndarray,
        flown_ns: np.ndarray,
        map_from_body: Pose,
        gnss: np.ndarray,
        pressure: np.ndarray,
    ) -> None:
        path, fixes = FlownPath(flown_ns, map_from_body[rows]), read_gnss(gnss)
        channels = [fit_channel(path, read_barometer(pressure))]
        if fixes and (across := fit_channel(path, fixes[1])):
            channels += [across, fit_channel(path, fixes[2])]
        for channel in filter(None, channels):
            channel = replace(channel, nodes=rows[channel.nodes])
            factors = _Factors(channel, path.start_m, self._first + len(self.unknowns))
            self._factors.append(factors)
            self.unknowns = np.concatenate([self.unknowns, factors.guess(map_from_body[:, :3, 3])])

    def compare(
        self, map_from_body: Pose, unknowns: np.ndarray
    ) -> tuple[float, np.ndarray, scipy.sparse.csr_array]:
        """The robust sum of squares, and weighted residuals r and Jacobian J: the cost's gradient is 2 J'r.

        The columns are six for each node, a turn and a position as in `state.changed`; then the unknowns.
        """
        size = self._first + len(unknowns)
        if not self._factors:
            return 0.0, np.empty(0), scipy.sparse.csr_array((0, size))
        parts = [f.compare(map_from_body[:, :3, 3], unknowns[f.columns - self._first]) for f in self._factors]
        residuals, slopes, columns, counts = map(np.concatenate, zip(*parts, strict=True))
        sigmas = abs(residuals)
        within = np.minimum(sigmas, _HUBER_SIGMAS)
        weights = np.sqrt(_HUBER_SIGMAS / np.maximum(sigmas, _HUBER_SIGMAS))
        cells = (slopes * weights.repeat(counts), columns, np.concatenate([[0], counts.cumsum()]))
        jacobian = scipy.sparse.csr_array(cells, (len(residuals), size))
        return float(within @ (2 * sigmas - within)), residuals * weights, jacobian


class _Factors:
    """One channel's rows: its readings, which touch one node each; the steps of its wander; and priors."""

    def __init__(self, channel: Channel, start_m: np.ndarray, first_column: int):
        self._channel, self._start_m = channel, start_m
        count, self._axes = channel.targets_m.shape
        kept, kick_m, white_m = (a.repeat(self._axes) for a in channel.misfits.process(channel.noise))
        self._weights = 1 / (_CAUTION * white_m)
        rows, priors = count * self._axes, channel.priors[[YAW, *range(OWN, len(channel.priors))]]
        basis = np.column_stack([np.zeros(rows), channel.misfits.basis[..., OWN:].reshape(rows, -1)])
        diagonal = scipy.sparse.diags_array
        wander = scipy.sparse.eye_array(rows) - diagonal(kept[self._axes :], offsets=-self._axes)
        blocks = [
            [scipy.sparse.csr_array(basis * self._weights[:, None]), diagonal(self._weights)],
            [None, diagonal(1 / (_CAUTION * kick_m)) @ wander],
            [diagonal(1 / priors), None],
        ]
        self._linear = scipy.sparse.block_array(blocks, format="csr")
        self.columns = first_column + np.arange(self._linear.shape[1])

        # Each reading's row begins with the four slopes that change: its node's position, and the yaw.
        changing = np.column_stack([6 * channel.nodes[:, None] + [3, 4, 5], np.full(count, first_column)])
        places = self._linear.indptr[:rows].repeat(4)
        self._changing = places + np.arange(len(places))
        self._slopes = np.insert(self._linear.data, places, 0.0)
        changing = changing.repeat(self._axes, axis=0).ravel()
        self._cell_columns = np.insert(self.columns[self._linear.indices], places, changing)
        self._counts = np.diff(self._linear.indptr) + 4 * (np.arange(self._linear.shape[0]) < rows)

    def guess(self, positions_m: np.ndarray) -> np.ndarray:
        """The best unknowns for poses that stay as they are."""
        residuals, slopes, columns, counts = self.compare(positions_m, np.zeros(len(self.columns)))
        whole = scipy.sparse.csr_array((slopes, columns, np.concatenate([[0], counts.cumsum()])))
        jacobian = whole[:, self.columns[0] :]
        return scipy.sparse.linalg.spsolve((jacobian.T @ jacobian).tocsc(), -jacobian.T @ residuals)

    def compare(self, positions_m: np.ndarray, unknowns: np.ndarray) -> tuple[np.ndarray, ...]:
        """Whitened residuals; the Jacobian's cells and their columns, row by row; and each row's count."""
        seen = view(self._axes, self._channel.yaw_rad + unknowns[0])
        points_m = positions_m[self._channel.nodes] - self._start_m
        residuals = self._linear @ unknowns
        misfit_m = points_m @ seen.T - self._channel.targets_m
        residuals[: misfit_m.size] += misfit_m.ravel() * self._weights
        turned_m = points_m[:, [1, 0]] * [-1, 1] @ seen[:, :2].T
        changing = np.column_stack([np.tile(seen, (len(points_m), 1)), turned_m.ravel()])
        slopes = self._slopes.copy()
        slopes[self._changing] = (changing * self._weights[:, None]).ravel()
        return residuals, slopes, self._cell_columns, self._counts


def place_on_earth(stamps_ns: np.ndarray, map_from_body: Pose, gnss: np.ndarray) -> dict | None:
    """The map's origin on WGS 84, and the bearing of its x axis, clockwise from true north.

    None without fixes that follow the flight. The altitude and the heading are None where they are unknown.
    Of several flights, the one counts that tells most.
    """
    flights = [rows for rows in split(stamps_ns) if len(rows)]
    found = (_place(stamps_ns[rows], map_from_body[rows], during(gnss, stamps_ns[rows])) for rows in flights)
    return min(filter(None, found), key=_doubt_m, default=None)


def _doubt_m(earth: dict) -> float:
    """At the far end of a usual wall."""
    return np.hypot(earth["horizontal_sigma_m"], 20 * np.radians(earth["heading_sigma_deg"] or 90))


def _place(stamps_ns: np.ndarray, map_from_body: Pose, gnss: np.ndarray) -> dict | None:
    fixes = read_gnss(gnss)
    if not fixes or len(np.unique(stamps_ns)) < 2:
        return None
    path, centre = FlownPath(stamps_ns, map_from_body), fixes[0]
    across, up = (fit_channel(path, readings) for readings in fixes[1:])
    if not across:
        return None
    origin_m, sigma_m, yaw_rad, yaw_sigma_rad = _locate(across, path)
    x_axis_m = np.array([np.cos(yaw_rad), np.sin(yaw_rad), 0.0])
    origin, ahead = place_from_local(np.array([*origin_m, 0.0]) + np.outer([0, 1], x_axis_m), centre)
    east_m, north_m, _ = local_from_place(ahead, origin)
    heading_deg, heading_sigma_deg = np.degrees([np.arctan2(east_m, north_m), yaw_sigma_rad]).tolist()
    heading_sigma_deg = float(np.hypot(heading_sigma_deg, _LEAST_HEADING_SIGMA_DEG))
    headed = heading_sigma_deg < _MOST_HEADING_SIGMA_DEG
    height = _locate(up, path) if up else None
    return {
        "latitude_deg": round(float(origin[0]), 9),
        "longitude_deg": round(float(origin[1]), 9),
        "horizontal_sigma_m": round(sigma_m, 3),
        "altitude_m": round(float(height[0][0]), 3) if height else None,
        "altitude_sigma_m": round(height[1], 3) if height else None,
        "heading_deg": round(heading_deg, 3) % 360 if headed else None,
        "heading_sigma_deg": round(heading_sigma_deg, 3) if headed else None,
    }


def _locate(channel: Channel, path: FlownPath) -> tuple[np.ndarray, float, float, float]:
    """What the sensor would read at the map's origin, with a sigma for each axis; the yaw and its sigma."""
    axes, noise = len(channel.zero_m), channel.noise
    # An error that turns the whole flight, or outlasts it, leaves no misfit: the declared sigma stands.
    noise = replace(noise, wander_m=max(noise.wander_m, channel.believed_m))
    fit = channel.misfits.fit(noise, channel.priors)
    yaw_rad, variances = channel.yaw_rad + fit.unknowns[YAW], fit.covariance.diagonal()
    start_m = view(axes, yaw_rad) @ path.start_m
    lasting_m = noise.wander_m * channel.misfits.grade.min()
    variance_m2 = variances[OFFSET : OFFSET + axes].max() + lasting_m**2 + channel.jumped_m**2
    variance_m2 += start_m @ start_m * (variances[SCALE] + (axes - 1) * variances[YAW])
    origin_m = channel.zero_m + fit.unknowns[OFFSET : OFFSET + axes] - start_m
    return origin_m, float(np.sqrt(variance_m2)), yaw_rad, _CAUTION * float(np.sqrt(variances[YAW]))
