"""EuRoC's and TUM's folders as people have them."""

import shutil

import pytest

from cairn_bringup.recordings.opening import open_source
from cairn_bringup.recordings.settings import ReadingSettings
from cairn_core.errors import InputError
from cairn_core.measurements import ImuSample
from recording_makers import FRAME_STEP_NS, START_NS, frame_stamps, write, write_euroc, write_tum

IMU_STAMPS = [START_NS + index * FRAME_STEP_NS // 2 for index in range(8)]


def opened(path, **settings):
    return open_source(path, [], ReadingSettings(**settings))


def frames(source):
    return [(shot.stamp_ns, shot.decode().grey[0, 0]) for shot in source.shots()]


@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("", "{},0.1,0.2,0.3,1,2,9.8"),
        ("#t , wx , wy , wz , ax , ay , az\n", "{} , 0.1 , 0.2 , 0.3 , 1 , 2 , 9.8"),
        ("#t,ax,ay,az,wx,wy,wz\n", "{},1,2,9.8,0.1,0.2,0.3"),
        (
            "Export 7\nAcc X;Acc Y;Acc Z;Temp;Gyro X;Gyro Y;Gyro Z;Time\nm/s2;m/s2\n",
            "1;2;9,8;40;0,1;0,2;0,3;{}",
        ),
        ("timestamp,omega_x,omega_y,omega_z,alpha_x,alpha_y,alpha_z\n", '"{}.0", 1e-1, .2, 0.3, 1, 2, 9.8,'),
    ],
)
def test_an_imu_table_goes_by_its_header(tmp_path, top, row):
    write(write_euroc(tmp_path) / "mav0/imu0/data.csv", top + "\r\n".join(map(row.format, IMU_STAMPS[::-1])))
    samples = [sample for sample in opened(tmp_path).samples() if isinstance(sample, ImuSample)]
    assert samples == [ImuSample(stamp_ns, (0.1, 0.2, 0.3), (1, 2, 9.8)) for stamp_ns in IMU_STAMPS]


def test_seconds_in_a_table_of_nanoseconds_are_named(tmp_path):
    write(write_euroc(tmp_path) / "mav0/cam0/data.csv", "#timestamp [ns],filename\n1790000000.05,a.png\n")
    with pytest.raises(InputError, match=r"line 2: 1790000000.05 looks like a time in seconds"):
        opened(tmp_path)


@pytest.mark.parametrize(
    "row",
    [
        "{0}.0 rgb\\{1}.png",
        '{0},0\t"C:\\My flights\\desk\\rgb\\{1}.png"',
        "{0} , rgb/{1}.png",
        "{0} /home/pilot/old place/rgb/{1}.png",
        "{0},./rgb/{1}.png\n._{0},rgb/._{1}.png",
    ],
)
def test_a_list_from_another_machine_in_any_order(tmp_path, row):
    write(write_tum(tmp_path) / "rgb.txt", "\n".join(row.format(index + 1, index) for index in (2, 0, 3, 1)))
    assert frames(opened(tmp_path)) == [((index + 1) * 10**9, 10 * index) for index in range(4)]


def test_a_clock_that_steps_back_keeps_its_order(tmp_path):
    seconds = [*range(3600, 3620), *range(20)]
    write(write_tum(tmp_path) / "rgb.txt", "".join(f"{second} rgb/0.png\n" for second in seconds))
    assert [shot.stamp_ns // 10**9 for shot in opened(tmp_path).shots()] == seconds


def test_rows_that_are_written_again_are_repeats_and_no_step(tmp_path):
    seconds = [*range(1, 21), *range(15, 41)]
    write(write_tum(tmp_path) / "rgb.txt", "".join(f"{second} rgb/0.png\n" for second in seconds))
    assert [shot.stamp_ns // 10**9 for shot in opened(tmp_path).shots()] == sorted(seconds)


@pytest.mark.parametrize("name", ["", "cam1", "/cam1/image_raw"])
def test_the_only_camera_need_not_be_the_first(tmp_path, name):
    (write_euroc(tmp_path) / "mav0/cam0").rename(tmp_path / "mav0/cam1")
    write(tmp_path / "mav0/cam1/data/._1.png", b"\0\5\26\7")
    assert frames(opened(tmp_path, image=name)) == list(zip(frame_stamps(), (0, 10, 20, 30), strict=True))


@pytest.mark.parametrize("named", ["", "walk/mav0/cam0", "walk/mav0/cam0/data", "walk/mav0/imu0/data.csv"])
def test_a_path_near_the_folder_is_told_which_it_is(tmp_path, named):
    shutil.copytree(write_euroc(tmp_path / "walk"), tmp_path / "__MACOSX")
    with pytest.raises(InputError, match=r"such as .*/walk(/mav0)?\.$"):
        opened(tmp_path / named)
