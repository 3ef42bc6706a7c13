# Wide enough for a Waffle; a Burger can take robot_radius:=0.11.
/**:
  ros__parameters:
    robot_radius: 0.22
    robot_height: 0.25
    max_speed: 0.18
