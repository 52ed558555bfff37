# A USB camera through usb_cam or v4l2_camera, with no namespace; see docs/rigs.md.
reading:
  image: /image_raw
