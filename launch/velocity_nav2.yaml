# The input of Nav2's velocity smoother, which its collision monitor follows from Jazzy on.
/**:
  ros__parameters:
    cmd_vel_topic: cmd_vel_nav
