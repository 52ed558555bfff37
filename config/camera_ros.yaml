# A Raspberry Pi camera through camera_ros; see docs/rigs.md.
reading:
  image: /camera/image_raw
