# Cairn's four nodes on a live rig's topics. `cairn launch` reads this file too; see docs/ros.md.
launch:
  - arg: {name: out, default: cairn-scan, description: "The folder to write the scan to. It must not hold one."}
  - arg: {name: resume, default: "false", description: "Whether to continue the newest scan in `out`, if any."}
  - arg: {name: image, default: image, description: "The camera's topic, raw or compressed."}
  - arg: {name: imu, default: imu, description: "The IMU's topic."}
  - arg: {name: camera_info, default: camera_info, description: "Only if it is not beside the image's topic."}
  - arg: {name: depth_image, default: depth_image, description: "A depth camera's topic, if there is one."}
  - arg: {name: depth_info, default: depth_info, description: "Its CameraInfo, only if that is not beside it."}
  - arg: {name: depth_camera, default: auto, description: "`required` never maps without depth_image."}
  - arg: {name: pressure, default: pressure, description: "The barometer's topic, if there is one."}
  - arg: {name: gnss, default: gnss, description: "The GNSS receiver's topic, if there is one."}
  - arg: {name: odometry_in, default: odometry_in, description: "Outside poses, to map from instead of the IMU."}
  - arg: {name: calibration, default: "", description: "Calibration files, with commas between them."}
  - arg: {name: mask, default: "", description: "A picture that is black on propellers and legs; `auto` or `none`."}
  - arg: {name: config, default: "", description: "A settings file."}
  - arg: {name: model, default: "", description: "The depth network, if not the settings' own; or `none`."}
  - arg: {name: map_frame, default: map, description: "The frame of the cloud and the path."}
  - arg: {name: odom_frame, default: odom, description: "The frame of the odometry."}
  - arg: {name: body_frame, default: cairn_body, description: "The frame that Cairn gives the IMU."}
  - arg: {name: camera_frame, default: cairn_camera, description: "The frame that Cairn gives the camera."}
  - arg: {name: split, default: "false", description: "Only track here, and offer the scan to `laptop` on the network."}
  - arg: {name: link_mbit_s, default: "2.5", description: "With `split`: the most of the link to take."}
  - arg: {name: tracking, default: "true", description: "False where another machine tracks. `laptop` sets it."}
  - arg: {name: rviz, default: "false", description: "Whether to open RViz."}
  - arg: {name: use_sim_time, default: "false", description: "Whether RViz follows /clock."}

  # Each half of a split graph keeps to its machine. Only the air and ground nodes meet, in the next domain.
  - let: {if: $(var split), name: discovery, value: LOCALHOST}
  - let: {unless: $(var tracking), name: discovery, value: LOCALHOST}
  - set_env: {if: $(var split), name: ROS_STATIC_PEERS, value: ""}
  - set_env: {unless: $(var tracking), name: ROS_STATIC_PEERS, value: ""}
  - include: {file: $(find-pkg-share cairn_bringup)/launch/environment.yaml}

  # A node that is killed is started again, and one that meets bad input ends the graph.
  - include: {file: $(find-pkg-share cairn_bringup)/launch/restarts.launch.py}

  # First, so that nothing else has started if it is not installed.
  - node:
      if: $(var rviz)
      pkg: rviz2
      exec: rviz2
      args: -d $(find-pkg-share cairn_bringup)/config/cairn.rviz -f $(var map_frame)
      param:
        - {name: use_sim_time, value: $(var use_sim_time)}

  - node:
      # `ros2 launch` takes respawn only as text.
      <<: &stage {namespace: cairn, output: screen, respawn: "true", respawn_delay: 1.0, respawn_max_retries: 10}
      if: $(var tracking)
      pkg: cairn_tracking
      exec: tracking_node
      param:
        - &out {name: out, value: $(var out), type: str}
        - &config {name: config, value: $(var config), type: str}
        - {name: resume, value: $(var resume)}
        - {name: launch, value: $(anon cairn), type: str}  # by which a restarted node knows its own scan
        - {name: calibration, value: $(var calibration), type: str}
        - {name: mask, value: $(var mask), type: str}
        - {name: depth_camera, value: $(var depth_camera), type: str}
        - &map_frame {name: map_frame, value: $(var map_frame), type: str}
        - {name: odom_frame, value: $(var odom_frame), type: str}
        - {name: body_frame, value: $(var body_frame), type: str}
        - &camera_frame {name: camera_frame, value: $(var camera_frame), type: str}
      remap:
        - {from: image, to: $(var image)}
        - {from: imu, to: $(var imu)}
        - {from: camera_info, to: $(var camera_info)}
        - {from: depth_image, to: $(var depth_image)}
        - {from: depth_info, to: $(var depth_info)}
        - {from: pressure, to: $(var pressure)}
        - {from: gnss, to: $(var gnss)}
        - {from: odometry_in, to: $(var odometry_in)}

  - node:
      <<: *stage
      if: $(var split)
      pkg: cairn_bringup
      exec: air_node
      param: [*out, {name: link_mbit_s, value: $(var link_mbit_s), type: str}]

  - node:
      <<: *stage
      unless: $(var split)
      pkg: cairn_depth
      exec: depth_node
      param: [*out, *config, *camera_frame, {name: model, value: $(var model), type: str}]

  - node:
      <<: *stage
      unless: $(var split)
      pkg: cairn_fusion
      exec: fusion_node
      param: [*out, *config, *map_frame]

  - node:
      <<: *stage
      unless: $(var split)
      pkg: cairn_render
      exec: render_node
      param: [*out, *config, *map_frame, *camera_frame]

  - include: {unless: $(var split), file: $(find-pkg-share cairn_bringup)/launch/page.launch.yaml}
