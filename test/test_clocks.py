"""Stamps as clocks spoil them, through a timeline: each sample must come out with its true stamp."""

import heapq
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cairn_bringup.simulator.plan import EPOCH_NS
from cairn_core.clocks.tables import as_arrived
from cairn_core.clocks.timeline import Timeline
from cairn_core.looping import LoopWatch
from cairn_core.measurements import Frame, GnssFix, ImuSample, OutsidePose, Pressure, Shot

ALL = (Shot, ImuSample, GnssFix, Pressure)
LATER, ALWAYS = (6.01, math.inf), (-math.inf, math.inf)
JUMPS_S = (None, 0.15, -0.15, 2, -2, 3600, -3600, -1e9)
BOOT_S = 100 - EPOCH_NS // 10**9


@pytest.fixture(scope="module")
def true(stream):
    return [Shot(m.stamp_ns, lambda m=m: m) if isinstance(m, Frame) else m for m in stream]


def during(sample, span_s):
    return span_s[0] <= (sample.stamp_ns - EPOCH_NS) * 1e-9 < span_s[1]


def spoilt(true, *changes):
    """Each change is the kinds of sample, seconds to add to their stamps or None for zero, and a span."""

    def spoil(sample):
        added = [
            by_s for kinds, by_s, span_s in changes if isinstance(sample, kinds) and during(sample, span_s)
        ]
        return sample._replace(stamp_ns=0 if None in added else sample.stamp_ns + round(sum(added) * 1e9))

    return list(map(spoil, true))


def without(true, kinds, span_s):
    return [sample for sample in true if not (isinstance(sample, kinds) and during(sample, span_s))]


def mended(samples, **options):
    timeline = Timeline(0.0, **options)
    ready = [each for sample in samples for each in timeline.add(sample)] + timeline.flush()
    return ready, " ".join(timeline.notes.values())


def stamps_s(samples, kind):
    return np.array([(sample.stamp_ns - EPOCH_NS) * 1e-9 for sample in samples if isinstance(sample, kind)])


def errors_s(samples, true, kind):
    return abs(stamps_s(samples, kind) - stamps_s(true, kind))


@pytest.mark.parametrize("by_s", [0.1, -0.1, 0.2, -0.2, 2, -2, 3600, -3600, 3e7])
@pytest.mark.parametrize(
    ("kinds", "whose"),
    [
        (Shot, "camera"),
        (ImuSample, "IMU"),
        (ALL[1:], "IMU"),
        (ALL[:2], "camera and the IMU"),
        (ALL, "camera and the IMU"),
    ],
)
def test_a_step_is_taken_out_and_named(true, kinds, whose, by_s):
    samples, said = mended(spoilt(true, (kinds, by_s, LATER)))
    assert max(errors_s(samples, true, kind).max() for kind in ALL[:2]) < 1e-4
    assert max(np.quantile(errors_s(samples, true, kind), 0.95) for kind in ALL[2:]) < 1e-4
    assert (
        said.count("stepped") == 1
        and f"The clock of the {whose} stepped {'ahead' if by_s > 0 else 'back'}" in said
    )
    assert "6 s in" in said


@pytest.mark.parametrize(
    "changes",
    [
        [(Shot, 3600, LATER), (ImuSample, 3600, (8, math.inf))],
        [(ImuSample, -2, (4, 7))],
        [(ALL, -3600, (4, math.inf)), (Shot, 0.5, (8, math.inf))],
    ],
    ids=["the IMU follows later", "there and back", "both, then one"],
)
def test_several_steps_are_taken_out(true, changes):
    samples, _ = mended(spoilt(true, *changes))
    assert max(errors_s(samples, true, kind).max() for kind in ALL[:2]) < 1e-4


@pytest.mark.parametrize("by_s", [3600, -3600])
@pytest.mark.parametrize("kind", [Shot, ImuSample])
def test_a_driver_that_restarts_on_another_clock_leaves_a_gap_of_the_true_length(true, kind, by_s):
    true = without(true, kind, (5.5, LATER[0]))
    samples, _ = mended(spoilt(true, (kind, by_s, LATER)))
    assert max(errors_s(samples, true, kind).max() for kind in ALL[:2]) < 0.006


@pytest.mark.parametrize("kinds", [Shot, ImuSample, ALL[:2], ALL])
@pytest.mark.parametrize("length_s", [0.15, 0.3, 2.0])
def test_a_gap_is_never_taken_for_a_step(true, kinds, length_s):
    for start_s in np.arange(0.3, 9.5, 0.7):
        gapped = without(true, kinds, (start_s, start_s + length_s))
        samples, said = mended(gapped)
        assert not said and all(not errors_s(samples, gapped, kind).any() for kind in ALL)


@pytest.mark.parametrize("seed", range(10))
def test_jitter_losses_stalls_and_late_sensors_change_no_stamp(true, seed):
    rng = np.random.default_rng(seed)
    kept = [sample for sample in true if rng.random() > 0.3 * isinstance(sample, Shot)]
    late_s = dict(zip(ALL, rng.uniform(0, 0.4, 4), strict=True))
    for kind in ALL[:2]:
        kept = without(kept, kind, (at_s := rng.uniform(2, 10), at_s + rng.uniform(0.1, 1)))
    arrivals_s = np.empty(len(kept))
    for kind in ALL:
        rows = [row for row, sample in enumerate(kept) if isinstance(sample, kind)]
        stalls_s = (rng.random(len(rows)) < 4 / len(rows)) * rng.uniform(0.1, 1.0, len(rows))
        own_s = stamps_s(kept, kind) + late_s[kind] + rng.exponential(0.01, len(rows)) + stalls_s
        arrivals_s[rows] = np.maximum.accumulate(own_s)
    samples, said = mended([kept[row] for row in np.argsort(arrivals_s, kind="stable")])
    assert not said and all(not errors_s(samples, kept, kind).any() for kind in ALL)


def test_an_imu_that_comes_in_batches_and_loses_some_is_not_restamped(true):
    def arrival_ns(sample):
        if isinstance(sample, Shot):
            return sample.stamp_ns + 3e8 + rng.exponential(3e7)
        return (sample.stamp_ns // 10**8 + 1) * 10**8

    rng, shots = np.random.default_rng(0), [sample for sample in true if isinstance(sample, Shot)]
    for lost in range(104):
        imu = [s for s in true if isinstance(s, ImuSample) and (s.stamp_ns // 10**8 + lost) % 13]
        kept = [shot for shot in shots if rng.random() < 0.8]
        assert "of the IMU" not in mended(heapq.merge(imu, kept, key=arrival_ns))[1]


def test_a_clean_flight_goes_through_untouched_and_at_once(true):
    timeline = Timeline(0.0)
    assert all(timeline.add(sample) == [sample] for sample in true) and not timeline.notes


@pytest.mark.parametrize("by_s", [None, 1e5, -1e5, 0.5, -0.5])
@pytest.mark.parametrize(("kind", "span_s"), [(Shot, (6, 6.06)), (Shot, (6, 6.13)), (ImuSample, (6, 6.05))])
def test_strays_come_out_as_repeats_which_tracking_counts(true, kind, span_s, by_s):
    samples, said = mended(spoilt(true, (kind, by_s, span_s)))
    strays = sum(isinstance(sample, kind) and during(sample, span_s) for sample in true)
    assert (np.diff(stamps_s(samples, kind)) >= 0).all() and "stepped" not in said
    assert (errors_s(samples, true, kind) > 0.006).sum() <= strays
    assert errors_s(samples, true, kind)[-1] == 0


def test_three_epochs_are_aligned_by_arrival_to_within_the_latency(true):
    changes = (Shot, BOOT_S, ALWAYS), (GnssFix, 18, ALWAYS), (Pressure, None, ALWAYS)
    samples, said = mended(spoilt(true, *changes))
    assert not errors_s(samples, true, ImuSample).any()
    assert errors_s(samples, true, Shot).max() < 0.035
    assert max(errors_s(samples, true, kind)[2:].max() for kind in ALL[2:]) < 0.02
    assert (
        "camera's clock is 57 years behind the IMU's" in said
        and "GNSS receiver's clock is 18.0 s ahead" in said
    )
    shot = next(sample for sample in samples if isinstance(sample, Shot))
    assert shot.decode().stamp_ns == shot.stamp_ns
    assert shot.decode().epoch_ns * 1e-9 == pytest.approx(-BOOT_S, abs=0.035)


@pytest.mark.parametrize("kinds", [Shot, ImuSample, ALL])
def test_a_clock_that_is_set_just_after_the_start_is_the_one_that_counts(true, kinds):
    samples, _ = mended(spoilt(true, (kinds, BOOT_S, (-1, 0.15))))
    assert max(errors_s(samples, true, kind)[-100:].max() for kind in ALL[:2]) < 0.035


@pytest.mark.parametrize("kind", [Shot, ImuSample])
@pytest.mark.parametrize("by_s", [2, -2])
def test_a_clock_that_was_seconds_off_and_is_set_right_stays_right(true, kind, by_s):
    samples, _ = mended(spoilt(true, (kind, by_s, (-1, 3))))
    assert max(errors_s(samples, true, kind)[-100:].max() for kind in ALL[:2]) == 0


@pytest.mark.parametrize("kind", [Shot, ImuSample])
@pytest.mark.parametrize("until_s", [1.0, 6.0], ids=["at rest", "in flight"])
def test_a_driver_that_empties_its_queue_makes_no_step(true, kind, until_s):
    def arrival_ns(sample):
        return sample.stamp_ns + 3 * 10**8 * (isinstance(sample, kind) and during(sample, (-1, until_s)))

    kept = without(true, kind, (until_s - 0.3, until_s))
    samples, said = mended(sorted(kept, key=arrival_ns))
    assert not said and not errors_s(samples, kept, kind).any()


def test_stale_frames_at_the_start_are_no_epoch(true):
    samples, said = mended(spoilt(true, (Shot, -30, (-1, 0.33))))
    assert not errors_s(samples, true, Shot)[5:].any() and not said


@given(st.lists(st.tuples(st.sampled_from(ALL), st.sampled_from(JUMPS_S), st.floats(0, 3), st.floats(0, 1))))
def test_whatever_the_clocks_do_each_sample_comes_out_once(true, excursions):
    early = [sample for sample in true if during(sample, (-1, 7))]
    changes = [(kind, by_s, (at_s, at_s + for_s)) for kind, by_s, at_s, for_s in excursions[:4]]
    samples, _ = mended(spoilt(early, *changes))
    assert Counter(map(type, samples)) == Counter(map(type, early))


@pytest.mark.parametrize("change", [(None, (0, 0.07)), (3600, LATER), (-3600, LATER), (-0.2, LATER)])
def test_a_camera_alone_is_mended_by_its_pictures(true, change):
    alone = [sample for sample in true if isinstance(sample, Shot)]
    samples, _ = mended(spoilt(alone, (Shot, *change)))
    assert errors_s(samples, alone, Shot)[1:].max() < 1e-4


def test_a_camera_without_stamps_is_stamped_by_arrival(true):
    samples, said = mended(spoilt(true, (Shot, None, ALWAYS)))
    assert errors_s(samples, true, Shot)[1:].max() < 0.035 and "stamps are zero" in said


def test_a_second_flight_on_an_earlier_clock_is_set_well_apart(true):
    samples, said = mended(true + spoilt(true, (ALL, -5000, ALWAYS)))
    for kind in ALL[:2]:
        first, second = np.split(stamps_s(samples, kind), 2)
        assert second - first == pytest.approx(np.ptp(stamps_s(true, ImuSample)) + 100, abs=0.04)
    assert "A new segment began there" in said


def test_outside_poses_on_another_epoch_are_named_and_not_guessed(true):
    posed = [OutsidePose(s.stamp_ns, np.eye(4)) if isinstance(s, ImuSample) else s for s in true]
    apart = spoilt(posed, (Shot, -3600, ALWAYS))
    samples, said = mended(apart, outside_poses=True)
    assert not errors_s(samples, apart, Shot).any() and "60 minutes behind the odometry's" in said
    samples, _ = mended(spoilt(posed, (OutsidePose, 3600, LATER)), outside_poses=True)
    assert errors_s(samples, posed, OutsidePose).max() < 1e-4


@pytest.mark.parametrize("by_s", [2, -2, -0.2, 3600, -3600])
@pytest.mark.parametrize("kinds", [Shot, ImuSample, ALL[:2]])
def test_a_folders_tables_are_mended_too(true, kinds, by_s):
    stepped = spoilt(true, (kinds, by_s, LATER), (ImuSample, 1e5, (3, 3.004)))
    samples, _ = from_tables(stepped)
    assert max(np.sort(errors_s(samples, true, kind))[-2] for kind in ALL[:2]) < 1e-4


def from_tables(samples):
    return mended(as_arrived(*([s for s in samples if isinstance(s, kind)] for kind in (ImuSample, Shot))))


@pytest.mark.parametrize("by_s", [0.5, -0.5, 3600])
@pytest.mark.parametrize("kind", [Shot, ImuSample])
def test_a_run_of_wrong_stamps_in_a_table_does_not_shift_the_rest(true, kind, by_s):
    samples, _ = from_tables(spoilt(true, (kind, by_s, (6, 6.6))))
    assert not any(errors_s(samples, true, each)[-40:].any() for each in ALL[:2])


@pytest.mark.parametrize(("gapped", "stopped"), [ALL[:2], ALL[1::-1]])
def test_a_gap_in_a_table_is_no_step_though_the_other_ends_as_much_earlier(true, gapped, stopped):
    end_s = stamps_s(true, stopped)[-1]
    kept = without(without(true, gapped, (4, 6)), stopped, (end_s - 2, math.inf))
    samples, said = from_tables(kept)
    assert not said and not any(errors_s(samples, kept, kind).any() for kind in ALL[:2])


def test_a_loop_is_told_from_a_frame_sent_twice_and_from_stamps_that_come_again_with_other_pictures():
    watch = LoopWatch()

    def repeats(frames, take=0):
        return [watch.repeats(EPOCH_NS + n * 50_000_000, memoryview(bytes([take]) * 99)) for n in frames]

    assert not any(repeats([*range(40), 39, *range(42, 100)]))
    assert all(repeats(range(100)))  # two of which were missed before
    assert not any(repeats([100]) + repeats(range(70, 110), take=1))
