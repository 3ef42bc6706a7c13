# The navigation input of twist_mux's sample configuration, whose priority is below a joystick's.
/**:
  ros__parameters:
    cmd_vel_topic: nav_vel
