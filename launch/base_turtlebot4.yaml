# TurtleBot 4, Standard or Lite.
/**:
  ros__parameters:
    robot_radius: 0.18
    robot_height: 0.4
