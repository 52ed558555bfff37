# A RealSense through realsense2_camera, with gyro and accelerometer apart or united; see docs/rigs.md.
reading:
  image: /camera/camera/color/image_raw
  depth: /camera/camera/depth/image_rect_raw
  imu: /camera/camera/imu
