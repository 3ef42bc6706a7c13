# zed_wrapper 5.1 or newer. Before that, colour was on rgb/image_rect_color.
/**:
  ros__parameters:
    image_topic: zed/zed_node/rgb/color/rect/image
    depth_topic: zed/zed_node/depth/depth_registered
