"""GNSS and barometer factors, over synthetic odometry; and the geodesy under them."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal

from cairn_core.earth import ecef_from_place, local_from_place, place_from_ecef, place_from_local
from cairn_core.geometry import make_pose
from cairn_tracking.navigation.factors import Navigation, place_on_earth
from cairn_tracking.navigation.wander import DRIFT_M2_PER_M, Misfits, Noise
from common.navigation_flights import (
    BAROMETERS,
    NO_GNSS,
    NO_PRESSURE,
    RECEIVERS,
    Flight,
    about_z,
    plain,
    rtk,
    sensors,
)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

AWKWARD_PLACES = [(90.0, 0.0, 10.0), (-89.99995, 40.0, 2800.0), (-16.8, 179.99999, 5.0), (31.5, 35.5, -400.0)]


def test_the_ellipsoid_has_the_size_of_wgs_84():
    axes_m = ecef_from_place(np.array([[0.0, 0.0, 0.0], [0.0, 90.0, 100.0], [-90.0, 0.0, 0.0]]))
    assert axes_m == pytest.approx(np.diag([6_378_137.0, 6_378_237.0, -6_356_752.3142]), abs=1e-3)
    # A degree at 45 degrees north is 78,847 m along the parallel and 111,132 m along the meridian.
    origin = np.array([45.0, 7.0, 0.0])
    near_m = local_from_place(origin + np.array([[0, 1e-4, 0], [1e-4, 0, 0], [0, 0, 3]]), origin)
    assert near_m == pytest.approx(np.diag([7.8847, 11.1132, 3.0]), abs=1e-4)


@pytest.mark.parametrize("origin", np.array(AWKWARD_PLACES))
def test_local_points_survive_the_round_trip(origin):
    points_m = np.random.default_rng(0).normal(0.0, 2000.0, (50, 3))
    assert local_from_place(place_from_local(points_m, origin), origin) == pytest.approx(points_m, abs=1e-6)
    assert place_from_ecef(ecef_from_place(origin))[[0, 2]] == pytest.approx(origin[[0, 2]], abs=1e-6)


def test_the_filter_gives_the_likelihood_of_the_whole_covariance():
    rng, noise, priors = np.random.default_rng(0), Noise(0.1, 0.5, 4.0), np.array([0.3, 2.0])
    times_s, flown_m = rng.uniform(0.5, 2.0, 12).cumsum(), rng.uniform(0.0, 300.0, 12).cumsum()
    values_m, basis = rng.normal(size=(12, 1)), rng.normal(size=(12, 1, 2))
    fit = Misfits(times_s, flown_m, np.ones(12), np.zeros(12), values_m, basis).fit(noise, priors)

    covariance = 0.5**2 * np.exp(-abs(times_s[:, None] - times_s) / 4.0) + (0.1**2 + 0.01**2) * np.eye(12)
    covariance += (
        DRIFT_M2_PER_M * np.minimum.outer(flown_m, flown_m) + basis[:, 0] * priors**2 @ basis[:, 0].T
    )
    surprise = -2 * multivariate_normal(cov=covariance).logpdf(values_m[:, 0]) - 12 * np.log(2 * np.pi)
    assert fit.surprise == pytest.approx(surprise)
    assert fit.unknowns == pytest.approx(
        priors**2 * (np.linalg.solve(covariance, values_m[:, 0]) @ basis[:, 0])
    )


def test_the_jacobian_matches_finite_differences():
    flight, rng = Flight(1, duration_s=30.0), np.random.default_rng(0)
    gnss, pressure = RECEIVERS["rtk multipath"](flight), BAROMETERS["prop wash"](flight)
    navigation = Navigation(flight.stamps_ns, flight.odometry, gnss, pressure)
    nodes = len(flight.odometry)

    def compare(change):
        moves = change[: 6 * nodes].reshape(-1, 6)
        rotations = flight.odometry[:, :3, :3] @ Rotation.from_rotvec(moves[:, :3]).as_matrix()
        poses = make_pose(rotations, flight.odometry[:, :3, 3] + moves[:, 3:])
        return navigation.compare(poses, navigation.unknowns + change[6 * nodes :])

    size = 6 * nodes + len(navigation.unknowns)
    for distance, robust in ((0.0, False), (0.05, True)):
        change = rng.normal(0.0, distance, size)
        cost, residuals, jacobian = compare(change)
        assert (cost > 1.01 * residuals @ residuals) == robust
        assert np.diff(jacobian[:, : 6 * nodes].indptr).max() == 3  # one node's position
        for direction in rng.normal(size=(10, size)):
            ahead, behind = compare(change + 1e-7 * direction), compare(change - 1e-7 * direction)
            assert (ahead[0] - behind[0]) / 2e-7 == pytest.approx(2 * residuals @ jacobian @ direction, 1e-4)
            if not robust:
                assert (ahead[1] - behind[1]) / 2e-7 == pytest.approx(jacobian @ direction, abs=1e-3)


def error_share(name, seeds, **shape):
    """The RMS error with a sensor over that without."""
    flights = [Flight(seed, **shape) for seed in range(seeds)]
    errors_m = [(f.error_m(f.adjusted(*sensors(name, f))), f.error_m(f.odometry)) for f in flights]
    return np.divide(*np.linalg.norm(errors_m, axis=0))


@pytest.mark.parametrize("name", [*RECEIVERS, *BAROMETERS])
def test_no_sensor_makes_flights_worse_and_rtk_makes_them_better(name):
    most = {"rtk": 0.5, "rtk late": 0.5, "rtk multipath": 0.65, "rtk lost": 0.65, "rtk undeclared": 0.85}
    assert error_share(name, 3) < most.get(name, 1.03)


def test_a_plain_receiver_mends_the_scale_of_a_wide_flight():
    assert error_share("plain", 6, duration_s=200.0, width_m=150.0) < 0.8


def test_a_barometer_mends_drift_in_height():
    flight = Flight(0, duration_s=300.0, climb_m=2.0, drift=5.0)
    adjusted = flight.adjusted(*sensors("quiet barometer", flight))
    before_m, after_m = (np.std((poses - flight.truth)[:, 2, 3]) for poses in (flight.odometry, adjusted))
    assert after_m < 0.85 * before_m


def test_rtk_mends_a_climb_with_a_hole_in_it():
    assert error_share("rtk", 2, duration_s=90.0, width_m=4.0, climb_m=80.0, hole_s=(30.0, 60.0)) < 0.3


def errors_in_sigmas(flight, earth):
    """East, north, up and heading."""
    place = np.array([earth["latitude_deg"], earth["longitude_deg"], earth["altitude_m"]])
    x_axis = place_from_local(about_z(flight.yaw).apply([1.0, 0.0, 0.0]), np.array(flight.origin))
    true_m = local_from_place(x_axis, place) - local_from_place(np.array(flight.origin), place)
    turn_deg = (earth["heading_deg"] - np.degrees(np.arctan2(*true_m[:2])) + 180) % 360 - 180
    sigmas = [earth[f"{name}_sigma_m"] for name in ("horizontal", "horizontal", "altitude")]
    return [*local_from_place(place, np.array(flight.origin)) / sigmas, turn_deg / earth["heading_sigma_deg"]]


@pytest.mark.parametrize("name", ["plain", "optimistic", "smoothing", "slow", "multipath", "rtk"])
def test_the_sigmas_on_earth_cover_the_truth(name):
    flights = [Flight(seed) for seed in range(6)]
    sigmas = [
        errors_in_sigmas(f, place_on_earth(f.stamps_ns, f.odometry, RECEIVERS[name](f))) for f in flights
    ]
    assert 0.25 < np.sqrt(np.mean(np.square(sigmas))) < 1.3
    assert np.abs(sigmas).max() < 3.5


@pytest.mark.parametrize("origin", AWKWARD_PLACES[1:3])
def test_a_map_is_placed_beside_a_pole_and_on_the_date_line(origin):
    flight = Flight(2, origin=origin)
    earth = place_on_earth(flight.stamps_ns, flight.truth, flight.gnss(rtk(flight), 0.015))
    assert earth["horizontal_sigma_m"] < 0.1 and earth["heading_sigma_deg"] < 0.3
    assert np.abs(errors_in_sigmas(flight, earth)).max() < 3


def test_the_origin_need_not_lie_on_the_path():
    flight = Flight(3)
    poses = flight.truth[20:]
    assert np.linalg.norm(poses[0, :3, 3]) > 3
    earth = place_on_earth(flight.stamps_ns[20:], poses, flight.gnss(rtk(flight), 0.015))
    assert earth["horizontal_sigma_m"] < 0.2 and np.abs(errors_in_sigmas(flight, earth)).max() < 3


def test_what_a_flight_cannot_show_is_null():
    flight = Flight(0, width_m=0.2)
    gnss = flight.gnss(plain(flight), 0.8)
    gnss["altitude_m"] = np.nan
    earth = place_on_earth(flight.stamps_ns, flight.odometry, gnss)
    assert earth["latitude_deg"] == pytest.approx(48.0, abs=5e-5)
    assert earth["heading_deg"] is earth["heading_sigma_deg"] is earth["altitude_m"] is None
    json.dumps(earth, allow_nan=False)


def test_nonsense_among_the_fixes_is_left_out():
    flight = Flight(0)
    gnss = flight.gnss(rtk(flight), 0.015)
    gnss["latitude_deg"][:20] = gnss["longitude_deg"][:20] = 0.0
    gnss["latitude_deg"][100:130] += 0.01
    gnss["altitude_m"][50], gnss["longitude_deg"][60], gnss["sigma_m"][70] = np.inf, np.nan, 0.0
    shuffled = np.random.default_rng(0).permutation(np.tile(gnss, 2))
    earth = place_on_earth(flight.stamps_ns, flight.odometry, shuffled)
    assert earth["heading_sigma_deg"] < 1 and np.abs(errors_in_sigmas(flight, earth)).max() < 3
    assert flight.error_m(flight.adjusted(shuffled, NO_PRESSURE)) < flight.error_m(flight.odometry)


def test_with_nothing_to_use_there_are_no_factors_and_no_place():
    flight = Flight(0)
    gnss, pressure = flight.gnss(plain(flight), 0.8), BAROMETERS["barometer"](flight)
    other_clock, stuck, hectopascals = gnss.copy(), pressure.copy(), pressure.copy()
    other_clock["stamp_ns"] -= 10**15
    stuck["pressure_pa"] = 96_000.0
    hectopascals["pressure_pa"] /= 100
    for nodes, fixes, pressures in [
        (None, NO_GNSS, NO_PRESSURE),
        (None, other_clock, stuck),
        (None, RECEIVERS["held still"](flight), hectopascals),
        (None, gnss[:2], pressure[:1]),
        *((count, gnss, pressure) for count in (0, 1, 2)),
    ]:
        stamps_ns, poses = flight.stamps_ns[:nodes], flight.odometry[:nodes]
        navigation = Navigation(stamps_ns, poses, fixes, pressures)
        cost, residuals, jacobian = navigation.compare(poses, navigation.unknowns)
        assert (cost, residuals.shape, jacobian.shape) == (0, (0,), (0, 6 * len(poses)))
        assert place_on_earth(stamps_ns, poses, fixes) is None
