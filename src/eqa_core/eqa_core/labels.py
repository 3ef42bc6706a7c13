"""Names of classes, rooms and colours. Object names are EQA v1's."""

STRUCTURE_CLASSES = ("void", "wall", "floor", "ceiling", "door", "window")

OBJECTS = (
    "air conditioner", "basketball hoop", "bathtub", "bed", "bookshelf", "bottle", "bunker bed",
    "candle", "chair", "chessboard", "clock", "coffee machine", "computer", "cup", "curtain",
    "cutting board", "desk", "dishwasher", "dresser", "dressing table", "dryer", "fireplace",
    "fish tank/bowl", "floor lamp", "food processor", "fruit bowl", "gym equipment", "hanger",
    "heater", "iron", "ironing board", "kettle", "kitchen cabinet", "knife rack", "laptop",
    "loudspeaker", "microwave", "mirror", "ottoman", "pan", "partition", "pedestal fan", "piano",
    "picture frame", "plant", "plates", "playstation", "range oven", "refrigerator", "rug",
    "shoes cabinet", "shower", "sink", "sofa", "stereo set", "table", "table lamp", "television",
    "toilet", "towel rack", "toy", "trash can", "tv stand", "utensil holder", "vacuum cleaner",
    "vase", "wall lamp", "wardrobe cabinet", "washer", "xbox",
)  # fmt: skip

UNKNOWN_OBJECT = STRUCTURE_CLASSES[0]  # the label of an object outside OBJECTS

CLASSES = STRUCTURE_CLASSES + OBJECTS
CLASS_INDEX = {name: index for index, name in enumerate(CLASSES)}
DRIVABLE_CLASS_INDICES = [CLASS_INDEX["floor"], CLASS_INDEX["rug"]]

ROOMS = (
    "bathroom", "bedroom", "dining room", "garage", "gym", "hallway", "kitchen", "living room",
    "office",
)  # fmt: skip

# The nominal sRGB value of each colour name. Generated objects vary around it.
COLORS = {
    "black": (28, 28, 30),
    "blue": (40, 80, 205),
    "brown": (115, 72, 38),
    "green": (55, 150, 50),
    "grey": (122, 124, 126),
    "maroon": (112, 20, 42),
    "orange": (242, 130, 25),
    "pink": (245, 145, 190),
    "purple": (120, 50, 165),
    "red": (215, 35, 32),
    "tan": (205, 172, 122),
    "teal": (20, 142, 145),
    "white": (243, 243, 240),
    "yellow": (240, 218, 45),
}
COLOR_NAMES = tuple(COLORS)

ANSWERS = COLOR_NAMES + ROOMS + OBJECTS
