# realsense2_camera, with its default names.
/**:
  ros__parameters:
    image_topic: camera/camera/color/image_raw
    depth_topic: camera/camera/depth/image_rect_raw
