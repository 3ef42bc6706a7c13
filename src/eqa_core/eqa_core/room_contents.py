"""What the rooms of a home contain.

The figures are model-labelled estimates from general knowledge of homes. They are not counted from
any house generator or data set.
"""

import numpy as np

from eqa_core.labels import OBJECTS

# The relative frequency of each of ROOMS in homes.
ROOM_FREQUENCIES = np.array([20, 28, 6, 3, 1, 10, 14, 14, 4]) / 100

# The percentage of rooms that have at least one object of the class. The columns are ROOMS:
# bathroom, bedroom, dining room, garage, gym, hallway, kitchen, living room, office.
_PRESENCE_PERCENTAGES = {
    "air conditioner": (  1,  15,  10,   3,  15,   2,   4,  18,  15),
    "basketball hoop": (0.1,   1, 0.1,  10,  10, 0.1, 0.1, 0.2, 0.5),
    "bathtub":         ( 55, 0.3, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1),
    "bed":             (0.1,  92, 0.1, 0.1, 0.2, 0.1, 0.1,   1,   2),
    "bookshelf":       (  4,  25,  15,  45,  10,  12,  15,  45,  70),
    "bottle":          ( 40,  12,  25,  30,  30,   3,  60,  12,  12),
    "bunker bed":      (0.1,   8, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1),
    "candle":          ( 12,  10,  25,   1,   1,   6,   5,  18,   3),
    "chair":           (  3,  50,  98,  12,  12,  12,  55,  70,  95),
    "chessboard":      (0.1,   2,   2, 0.3, 0.1, 0.2, 0.3,   5,   4),
    "clock":           (  3,  35,  20,   8,  25,  12,  25,  25,  25),
    "coffee machine":  (0.1, 0.3,   3, 0.3, 0.2, 0.1,  60, 0.7,   3),
    "computer":        (0.1,  15,   1,   1,   1, 0.3,   1,   8,  70),
    "cup":             ( 15,  12,  35,   3,   4,   2,  60,  18,  30),
    "curtain":         ( 25,  60,  45,   2,  15,   8,  22,  60,  40),
    "cutting board":   (0.1, 0.1,   2, 0.2, 0.1, 0.1,  50, 0.3, 0.1),
    "desk":            (0.3,  35,   2,  18,   2,   2,   2,  14,  95),
    "dishwasher":      (0.2, 0.1, 0.2, 0.3, 0.1, 0.1,  55, 0.2, 0.1),
    "dresser":         (  8,  65,  35,   4,   3,  20,   4,  30,  15),
    "dressing table":  (  3,  20, 0.3, 0.1, 0.1,   1, 0.1, 0.7, 0.5),
    "dryer":           ( 12, 0.3, 0.1,  25, 0.5,   1,   4, 0.1, 0.1),
    "fireplace":       (0.1,   2,   6, 0.1, 0.1, 0.2, 0.7,  25,   3),
    "fish tank/bowl":  (0.2,   2,   2, 0.2, 0.2,   1,   1,   6,   3),
    "floor lamp":      (  1,  22,  18,   2,   6,   8,   3,  55,  28),
    "food processor":  (0.1, 0.1, 0.5, 0.3, 0.1, 0.1,  30, 0.1, 0.1),
    "fruit bowl":      (0.3,   2,  35, 0.2, 0.5,   3,  45,  12,   1),
    "gym equipment":   (0.2,   3, 0.3,  15,  98, 0.3, 0.2,   2,   3),
    "hanger":          (  8,  18,   1,   8,   8,  45,   1,   4,   6),
    "heater":          ( 25,  28,  25,  12,  18,  22,  15,  28,  25),
    "iron":            (  3,   5, 0.5,   6, 0.5,   1,   2,   2,   1),
    "ironing board":   (  3,   5, 0.5,   8,   1,   1,   1,   2,   1),
    "kettle":          (0.1, 0.3,   3, 0.3, 0.1, 0.1,  55, 0.7,   2),
    "kitchen cabinet": ( 10, 0.3,   4,  12, 0.5, 0.5,  97,   1,   1),
    "knife rack":      (0.1, 0.1, 0.3, 0.2, 0.1, 0.1,  40, 0.1, 0.1),
    "laptop":          (0.2,  25,   8,   1,   2, 0.5,   5,  25,  55),
    "loudspeaker":     (  1,   8,   4,   5,  30,   1,   3,  30,  18),
    "microwave":       (0.1, 0.3,   1,   1, 0.1, 0.1,  70, 0.4, 0.7),
    "mirror":          ( 88,  40,  18,   1,  55,  45,   2,  18,   6),
    "ottoman":         (  2,  14,   2, 0.5,   3,   8,   2,  28,   6),
    "pan":             (0.1, 0.1,   2, 0.3, 0.1, 0.1,  60, 0.3, 0.1),
    "partition":       (  5,   3,   3,   1,   3,   2,   1,   4,   5),
    "pedestal fan":    (0.5,  10,   3,   8,  30,   1,   2,   8,  10),
    "piano":           (0.1,   1,   4, 0.3, 0.1,   1, 0.1,  10,   4),
    "picture frame":   ( 22,  65,  65,   4,  18,  55,  30,  82,  60),
    "plant":           ( 15,  28,  42,   3,  12,  25,  32,  62,  38),
    "plates":          (0.3,   2,  45, 0.3, 0.1, 0.3,  55,   8,   1),
    "playstation":     (0.1,   5, 0.2, 0.3, 0.3, 0.1, 0.1,  14,   3),
    "range oven":      (0.1, 0.1, 0.3, 0.2, 0.1, 0.1,  93, 0.2, 0.1),
    "refrigerator":    (0.1, 0.4,   2,  15,   2, 0.3,  94, 0.5,   1),
    "rug":             ( 45,  45,  38,   6,  30,  45,  20,  68,  35),
    "shoes cabinet":   (0.3,   4, 0.5,  12,   3,  45, 0.3,   3, 0.5),
    "shower":          ( 60, 0.2, 0.1, 0.1, 0.5, 0.1, 0.1, 0.1, 0.1),
    "sink":            ( 96, 0.7, 0.4,   8,   1, 0.2,  96, 0.4, 0.2),
    "sofa":            (0.1,   8,   3,   1,   2,   2,   2,  95,  12),
    "stereo set":      (0.3,   6,   4,   6,  22, 0.3,   3,  22,   8),
    "table":           (  8,  65,  98,  25,   8,  30,  55,  92,  25),
    "table lamp":      (  2,  70,  12,   3,   1,  18,   3,  48,  60),
    "television":      (0.3,  35,   5,   3,  30, 0.3,   9,  85,  10),
    "toilet":          ( 92, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1),
    "towel rack":      ( 75, 0.5, 0.1, 0.5,  10, 0.2,   7, 0.1, 0.1),
    "toy":             (  5,  28,   3,  15,   4,   3,   2,  15,   4),
    "trash can":       ( 60,  25,   4,  50,  18,   4,  68,  14,  55),
    "tv stand":        (0.1,  15,   2, 0.5,   5, 0.3,   1,  65,   4),
    "utensil holder":  (  2, 0.2,   2, 0.3, 0.1, 0.1,  50, 0.2,   1),
    "vacuum cleaner":  (  2,   4,   2,  25,   3,  10,   4,   5,   3),
    "vase":            (  8,  18,  45,   1,   1,  25,  18,  45,  14),
    "wall lamp":       ( 35,  22,  22,  15,  12,  35,  10,  25,  12),
    "wardrobe cabinet": ( 4,  65,   3,  12,   5,  22,   1,   5,  12),
    "washer":          ( 20, 0.2, 0.1,  28, 0.5,   1,  10, 0.1, 0.1),
    "xbox":            (0.1,   5, 0.2, 0.3, 0.3, 0.1, 0.1,  12,   3),
}  # fmt: skip

# (OBJECTS, ROOMS) probabilities.
PRESENCE_PROBABILITIES = np.array([_PRESENCE_PERCENTAGES[label] for label in OBJECTS]) / 100
