# A map's objects, rooms and relations, as flat row-major arrays. Lengths are in metres, in the
# frame of the request's poses. Probabilities follow the order of the names in eqa_core.labels.

# N objects
float32[] objects_classes  # N x OBJECTS; the remainder to 1 is the probability of a false detection
float32[] objects_colors  # N x COLOR_NAMES
float32[] objects_room_types  # N x ROOMS
float32[] objects_distinct_probabilities  # not a part of another object, and seen from its own room
float32[] objects_log_volumes
float32[] objects_positions  # N x 3
float32[] objects_lengths  # the longer horizontal side
int32[] objects_room_indices  # into the rooms below, or -1
int32[] objects_keyframe_indices  # N x 3, into the request's frames, best first; or -1
float32[] objects_keyframe_scores  # N x 3

# R rooms
float32[] rooms_types  # R x ROOMS
float32[] rooms_areas
float32[] rooms_positions  # R x 2

# M ordered pairs of nearby objects
int32[] relations_pairs  # M x 2: the anchor, then the other object
float32[] relations_probabilities  # M x 4: the other is on, above, below, next to the anchor

# N objects, or none
float32[] detections_boxes  # N x 3 x 4: left, top, right, bottom, as fractions of each keyframe
float32[] detections_ages  # seconds since the latest detection
