"""PX4's IMU message, which has no header and is not among ROS's own."""

MSGTYPE = "px4_msgs/msg/SensorCombined"
FRAME = "base_link_frd"  # the message names none

# The fields of PX4 1.14 and later. Earlier releases lack some of the last four.
DEFINITION = """\
uint64 timestamp
float32[3] gyro_rad
uint32 gyro_integral_dt
int32 accelerometer_timestamp_relative
float32[3] accelerometer_m_s2
uint32 accelerometer_integral_dt
uint8 accelerometer_clipping
uint8 gyro_clipping
uint8 accel_calibration_count
uint8 gyro_calibration_count
"""
