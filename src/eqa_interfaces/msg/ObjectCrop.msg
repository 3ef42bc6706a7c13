# An image of one object of a scene graph.
int32 object_index
sensor_msgs/Image image  # at the camera's resolution
int32 frame -1  # index into the request's frames of the frame that it is from, or -1
float64[4] box  # left, top, right, bottom, as fractions of that frame
float64 score 1.0  # higher for a larger, nearer and untruncated view
float32[] embedding  # of unit length; empty if it was not computed
