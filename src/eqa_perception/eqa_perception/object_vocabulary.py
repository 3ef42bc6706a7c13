"""The names that a crop is compared with: of each class, of other objects, and of the building."""

from eqa_core.labels import OBJECTS
from eqa_core.question.synonyms import SUBTYPES

# The ordinary names of a class, where its label is rare in text or covers several appearances.
CLASS_NAMES = {
    "bookshelf": "bookshelf, shelving unit",
    "bunker bed": "bunk bed",
    "bottle": "bottle, wine bottle",
    "chair": "chair",
    "clock": "clock, alarm clock",
    "computer": "desktop computer, computer monitor",
    "cup": "cup, mug",
    "dresser": "dresser, chest of drawers",
    "fish tank/bowl": "fish tank",
    "food processor": "food processor, blender",
    "fruit bowl": "fruit bowl, bowl",
    "gym equipment": "treadmill, exercise bike, weight bench",
    "hanger": "coat rack",
    "heater": "radiator",
    "iron": "clothes iron",
    "kitchen cabinet": "kitchen cabinet, kitchen counter",
    "knife rack": "knife block",
    "loudspeaker": "speaker",
    "pan": "frying pan, saucepan",
    "partition": "room divider",
    "pedestal fan": "fan",
    "picture frame": "picture frame, painting",
    "plant": "houseplant",
    "plates": "plate",
    "range oven": "stove, oven",
    "shoes cabinet": "shoe cabinet",
    "stereo set": "stereo",
    "table": "table",
    "table lamp": "table lamp, desk lamp",
    "toy": "toy, teddy bear",
    "wardrobe cabinet": "wardrobe",
    "washer": "washing machine",
}
# They compete with the name in a question, so that an object is not accepted for lack of a better
# description. A question may name anything else.
OTHER_OBJECT_NAMES = (
    "backpack, bag, suitcase, cardboard box, basket, laundry basket, bucket, garbage bag, book, "
    "newspaper, pillow, blanket, towel, clothes, shoes, hat, umbrella, ball, sports racket, "
    "guitar, bicycle, broom, ladder, statue, cooking pot, jar, toaster, bread, fruit, "
    "vegetable, cutlery, spray bottle, soap dispenser, toilet paper, tissue box, phone, "
    "remote control, keyboard, printer, pen, keys, tool, ceiling light, light switch, faucet, "
    "safe, cart, pet bed, cat, dog, person"
)
BACKGROUND_NAMES = "wall, floor, ceiling, door, doorway, window, empty room"

OTHER_GROUP = len(OBJECTS)
BACKGROUND_GROUP = OTHER_GROUP + 1


def _list_entries() -> list[tuple[str, int]]:
    names_by_group = [
        *(
            [*CLASS_NAMES.get(label, label).split(", "), *SUBTYPES.get(label, ())]
            for label in OBJECTS
        ),
        OTHER_OBJECT_NAMES.split(", "),
        BACKGROUND_NAMES.split(", "),
    ]
    return [(name, group) for group, names in enumerate(names_by_group) for name in names]


VOCABULARY = tuple(name for name, _ in _list_entries())
# Of each name: an index into OBJECTS, OTHER_GROUP or BACKGROUND_GROUP.
VOCABULARY_GROUPS = tuple(group for _, group in _list_entries())
