# The map as a keyframe's camera sees it. The images are row-major.
Key key
Pinhole view
float32[] depth_m  # 0 where empty
float32[] sigma_m
float32[] normal  # x y z for each pixel, in the camera's frame
