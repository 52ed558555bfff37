# The nodes of drone.launch.yaml, whose arguments apply here too, on a rig with a depth camera:
#   cairn launch rgbd image:=/camera/color/image_raw depth_image:=/camera/aligned_depth_to_color/image_raw
# It waits for the depth images. An IMU is used if imu:= names one.
launch:
  - include:
      file: $(find-pkg-share cairn_bringup)/launch/drone.launch.yaml
      arg:
        - {name: depth_camera, value: required}
