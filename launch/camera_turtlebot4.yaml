# The OAK-D. It sends depth only once its pipeline is set to RGBD.
/**:
  ros__parameters:
    image_topic: oakd/rgb/preview/image_raw
    depth_topic: oakd/stereo/image_raw
