# In the odometry frame, or the frame of the request's poses.
geometry_msgs/Point position  # of the object's centre
geometry_msgs/Pose view_pose  # a pose from which the camera saw the object
