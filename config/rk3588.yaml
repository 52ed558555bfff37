# A Rockchip RK3588, taken for a Pi 5 with four slow cores more. `cairn tune` measures yours.
fusion:
  cloud_points: 100000
render:
  backend: cpu  # many of its images have no Vulkan driver, and Mesa's software one is slower
