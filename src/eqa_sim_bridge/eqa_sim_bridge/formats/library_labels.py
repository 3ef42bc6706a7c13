"""Labels and mounts for all models of a furniture library, including those of no known class.

A model that resembles a class without clearly belonging to it is omitted, because either label
would be wrong in training.
"""

import math
import re

from eqa_core.labels import UNKNOWN_OBJECT
from eqa_sim_bridge.formats.label_inference import infer_object_class, tokenize_name
from eqa_sim_bridge.furniture.catalog import Size

MIN_CLUTTER_SIZE_METRES = 0.07  # longest side
MAX_CLUTTER_SIZE_METRES = 2.1
MAX_SURFACE_SIZE_METRES = 0.5
MIN_WALL_ELEVATION_METRES = 0.25
MAX_WALL_DEPTH_METRES = 0.2  # a thinner model with an elevation is wall-mounted
MIN_CEILING_HEIGHT_METRES = 2.2  # of the top of a ceiling-mounted model
# Excludes a hob without an oven, and a sink that includes a mirror.
HEIGHT_RANGES_METRES = {"range oven": (0.4, math.inf), "sink": (0, 1.45)}

# Regular expressions over the lower-case words of a name. The first that matches applies.
_OMITTED = (
    r"window(?! blind)|(garage|elevator|shower|screen|double) door|doorway|^wall$|paneling|stair"
    r"|^wall (corner|half)|^floor (corner|full|half)|railing|fence|column|pillar|parking|arrow"
    r"|crossing|sidewalk|rails|hedge|bush|palm|(?<!bonsai )tree|pine\b|blossom|maple$|hydrant"
    r"|^rock$|street|park |outdoor|lamppost|tatami|crib|baby bed|changing table|air mattress"
    r"|bench$|bench cushion|bank$|high chair|bidet|urinal|freezer|cooktop|induction|locker"
    r"|shower head|living room|^kitchen$|kitchen bar|stacked|mezzanine|white board|jacuzzi"
    r"|(table|rigged) fan|external|(ac|conditioner) block|^air conditioning$|propane stove"
    r"|^(glass|glasses|beer glass|bowl|basin|old jar|creamer|screen|chimney|furnace|shelf)$"
    r"|kitchen shelf|sunbed|bean bag|dvd|technical table|japanese lantern|tesla|antenna$"
    r"|clothes rack|^coat rack$|wall hanger|potty|lying down|holding|sitting|sprinkler"
    r"|plug$|(dimmer|double) switch|^bill$|folding chair|round chimney|^cooker$|island extension"
    r"|(glass door|high) cabinet|^keyboard|stool|flacon|oil servers|garden|swimming|football goal"
    r"|^bear$|suspended|couch small|^bathroom cabinet$|alarm"
)
_RULES: tuple[tuple[str, str, str | None], ...] = (
    (r"cupboard|bookcase closed doors|^closet", "wardrobe cabinet", None),
    (r"upper.* cabinet|cabinet upper", "kitchen cabinet", "counter"),
    (r"\bhood\b", UNKNOWN_OBJECT, "counter"),
    (r"\bdoor\b", "door", None),
    (r"window blind|shower curtain", "curtain", None),
    (r"wall flat tv|flat screen tv", "television", "wall"),
    (r"ceiling|chandelier|pendant|hanging light|fluorescent|track lights|recessed|detector",
     UNKNOWN_OBJECT, "ceiling"),
    (r"pillow|folded clothes|^(dress|jacket|trousers|skirt|short)$", UNKNOWN_OBJECT, "seat"),
    (r"thermostat|panel$|sign$|charger|water heater|toilet paper"
     r"|^(towel|hanging clothes|dart game)$", UNKNOWN_OBJECT, "wall"),
    (r"^computer (keyboard|mouse)|paper towel|clothes hanger|^books$", UNKNOWN_OBJECT, "surface"),
    (r"(pool|football) table", UNKNOWN_OBJECT, "floor"),
    (r"plant small|(little|small indoor|decorative) plant|^flowers|orchid|bonsai", "plant",
     "surface"),
    (r"speaker small", "loudspeaker", "surface"),
    (r"small oven", "microwave", None),
    (r"bed ?bunk|bunk ?bed", "bunker bed", None),
    (r"cabinet bed|^side table", "table", None),
    (r"^bed (double|single)|opened convertible", "bed", None),
    (r"sofa ottoman", "ottoman", None),
    (r"\b(sofa|couch)\b", "sofa", None),
    (r"^(lounge )?chair\b|armchair ottoman", "chair", None),
    (r"^desk (corner|table)|office table", "desk", None),
    (r"^table (cloth|coffee|cross|glass|round)|bar table", "table", None),
    (r"^bookcase|shelves$", "bookshelf", None),
    (r"cabinet television", "tv stand", None),
    (r"^television (modern|vintage)", "television", None),
    (r"computer screen", "computer", None),
    (r"^kitchen (cabinet|counter)", "kitchen cabinet", None),
    (r"fridge", "refrigerator", None),
    (r"kitchen stove", "range oven", None),
    (r"blender|^mixer", "food processor", None),
    (r"bathroom (sink|cabinet drawer)|lavatory", "sink", None),
    (r"toilet square|toilets unit", "toilet", None),
    (r"^shower( round| square| angle| stall)?$", "shower", None),
    (r"island bath|^tub$", "bathtub", None),
    (r"^rug\b|carpet$", "rug", None),
    (r"^lamp \w+ floor", "floor lamp", None),
    (r"^lamp \w+ table", "table lamp", None),
    (r"^lamp wall|^wall lamp|porch light", "wall lamp", None),
    (r"coat rack standing", "hanger", None),
    (r"^frame ", "picture frame", "surface"),
    (r"wall art|^picture", "picture frame", None),
    (r"^radio$|mini stereo", "stereo set", None),
    (r"^basket hoop", "basketball hoop", "floor"),
    (r"basketball net", "basketball hoop", None),
    (r"th?readmill|barbell stand|punching ball", "gym equipment", None),
    (r"kitchen utensils", "utensil holder", None),
    (r"^(fruits|apples)$", "fruit bowl", None),
    (r"^plate\b", "plates", None),
    (r"coffee brewer", "coffee machine", None),
    (r"plant box|flower box", "plant", "floor"),
    (r"(recycling|trash) bin|trashcan", "trash can", None),
    (r"doll house|children game|biplane", "toy", None),
)  # fmt: skip


def classify_model(name: str, size: Size, elevation: float = 0.0) -> tuple[str, str | None] | None:
    """Return the model's (label, mount), or None to omit it. See `LibraryItem.mount`.

    `size` is (depth, width, height) and `elevation` the default height of its bottom, in metres.
    """
    words = " ".join(tokenize_name(name))
    if re.search(_OMITTED, words):
        return None
    for pattern, label, mount in _RULES:
        if re.search(pattern, words):
            return None if mount and max(size) > MAX_CLUTTER_SIZE_METRES else (label, mount)
    inferred_label = infer_object_class(name, size[2])
    is_high = elevation > 0 and elevation + size[2] > MIN_CEILING_HEIGHT_METRES
    if is_high and inferred_label in (None, "floor lamp", "table lamp"):
        return UNKNOWN_OBJECT, "ceiling"
    if inferred_label:
        low, high = HEIGHT_RANGES_METRES.get(inferred_label, (0, math.inf))
        return (inferred_label, None) if low <= size[2] <= high else None
    if not MIN_CLUTTER_SIZE_METRES <= max(size) <= MAX_CLUTTER_SIZE_METRES:
        return None
    if elevation > MIN_WALL_ELEVATION_METRES and size[0] < min(MAX_WALL_DEPTH_METRES, size[2] / 2):
        return UNKNOWN_OBJECT, "wall"
    return UNKNOWN_OBJECT, "surface" if max(size) < MAX_SURFACE_SIZE_METRES else "floor"
