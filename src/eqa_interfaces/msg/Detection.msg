# An observed object that supports an answer.
string label
int32 frame -1  # index into the frames of the same result or request, or -1
float64[<=4] box  # left, top, right, bottom, as fractions of that frame; empty if unknown
geometry_msgs/Point[<=1] position  # of the object's centre; empty if unknown
float64 age -1.0  # seconds since the object was last detected; negative if unknown
