# A Raspberry Pi 5, taken for four cores of a quarter of a server's each. `cairn tune` measures yours.
depth:
  max_pixels: 310000
fusion:
  cloud_points: 80000
render:
  rate_hz: 3
