"""The correspondence of ADE20K's 150 classes and its scene types to this project's."""

CLASS_COUNT = 150  # index 0 is unlabelled
CLASS_FILE_NAME = "objectInfo150.txt"
SCENE_FILE_NAME = "sceneCategories.txt"
SPLIT_DIRECTORY_NAMES = {"train": "training", "val": "validation", "test": "validation"}

# By index: ADE20K's name, and the labels that count as correct. There are several where its class
# is more general than ours. Other classes have no counterpart, or only a partial one: "fan" is
# mostly ceiling fans, and "countertop" is a part of a cabinet.
ACCEPTED_LABELS: dict[int, tuple[str, tuple[str, ...]]] = {
    4: ("floor", ("floor",)),
    8: ("bed", ("bed", "bunker bed")),
    11: (
        "cabinet",
        ("kitchen cabinet", "wardrobe cabinet", "dresser", "shoes cabinet", "tv stand"),
    ),
    16: ("table", ("table", "dressing table")),
    18: ("plant", ("plant",)),
    19: ("curtain", ("curtain",)),
    20: ("chair", ("chair",)),
    23: ("painting", ("picture frame",)),
    24: ("sofa", ("sofa",)),
    25: ("shelf", ("bookshelf",)),
    28: ("mirror", ("mirror",)),
    29: ("rug", ("rug",)),
    31: ("armchair", ("chair",)),
    34: ("desk", ("desk",)),
    36: ("wardrobe", ("wardrobe cabinet",)),
    37: ("lamp", ("table lamp", "floor lamp", "wall lamp")),
    38: ("bathtub", ("bathtub",)),
    45: ("chest of drawers", ("dresser",)),
    48: ("sink", ("sink",)),
    50: ("fireplace", ("fireplace",)),
    51: ("refrigerator", ("refrigerator",)),
    63: ("bookcase", ("bookshelf",)),
    65: ("coffee table", ("table",)),
    66: ("toilet", ("toilet",)),
    72: ("stove", ("range oven",)),
    74: ("kitchen island", ("kitchen cabinet",)),
    75: ("computer", ("computer", "laptop")),
    76: ("swivel chair", ("chair",)),
    90: ("television", ("television",)),
    98: ("ottoman", ("ottoman",)),
    99: ("bottle", ("bottle",)),
    100: ("buffet", ("dresser",)),
    108: ("washer", ("washer",)),
    109: ("toy", ("toy",)),
    119: ("oven", ("range oven",)),
    125: ("microwave", ("microwave",)),
    130: ("dishwasher", ("dishwasher",)),
    135: ("sconce", ("wall lamp",)),
    136: ("vase", ("vase",)),
    139: ("trash can", ("trash can",)),
    143: ("plate", ("plates",)),
    144: ("monitor", ("computer",)),
    146: ("shower", ("shower",)),
    147: ("radiator", ("heater",)),
    149: ("clock", ("clock",)),
}
HOME_SCENE_TYPES = frozenset((
    "attic", "basement", "bathroom", "bedroom", "childs_room", "closet", "dinette_home",
    "dining_room", "garage_indoor", "home_office", "home_theater", "kitchen", "living_room",
    "nursery", "pantry", "parlor", "playroom", "poolroom_home", "utility_room",
))  # fmt: skip
