# The environment of every node. Each launch file includes it before it starts any.
launch:
  # Sourcing ROS sets SUBNET, so the variable does not tell what the user wants.
  - arg: {name: discovery, default: LOCALHOST, description: "SUBNET offers every topic and service to the network."}
  - arg:
      name: dds_profile
      default: $(find-pkg-share cairn_bringup)/config/fastdds.xml
      description: "Fast DDS's settings. Its own defaults lose large messages."

  - set_env: {name: ROS_AUTOMATIC_DISCOVERY_RANGE, value: $(var discovery)}
  - set_env: {name: FASTRTPS_DEFAULT_PROFILES_FILE, value: $(var dds_profile)}
  - include: {file: $(find-pkg-share cairn_bringup)/launch/dds.launch.py}
  # The matrices are small: BLAS's threads would only spin.
  - set_env: {name: OPENBLAS_NUM_THREADS, value: "1"}
