"""Infers object classes and room types from free-text names in imported files."""

import re
import unicodedata

from eqa_core.labels import COLOR_NAMES
from eqa_core.question.lexicon import OBJECT_LEXICON, ROOM_LEXICON, Lexicon

# Modifiers that may follow the head noun: "Bed cherry", "Sofa 2 seats".
_MODIFIER_WORDS = {
    *COLOR_NAMES, "gray", "alder", "ash", "beech", "birch", "cherry", "maple", "mapple", "oak",
    "pine", "teak", "walnut", "wood", "wooden", "small", "large", "big", "left", "right", "modern",
    "seat", "seats", "zones", "unit", "model", "copy", "x", "cm",
}  # fmt: skip
_LABELS_BY_FULL_NAME = {
    "bowl with fruits": "fruit bowl",
    "cabinet with basin": "sink",
    "cabinet with sink": "sink",
}
_TRAILING_PHRASE_PATTERN = re.compile(r"\b(with|without|on|for|and|in)\b.*")
# Synonyms used by furniture catalogues, in addition to those of the question lexicon.
_CATALOG_SYNONYMS = {
    "air conditioner": "air conditioning internal",
    "bed": "futon",
    "computer": "imac, monitor",
    "dresser": "drawer, drawers cabinet, sideboard, commode, filing cabinet",
    "dryer": "dryer machine",
    "gym equipment": "treadmill, indoor bike, exercise bike, abdominal bench, fitness tower",
    "kettle": "teapot, coffee brewer",
    "kitchen cabinet": "lower cabinet, lower corner cabinet, base cabinet, island",
    "knife rack": "knife stand",
    "laptop": "ibook, macbook",
    "ottoman": "puff",
    "picture frame": "frame, poster",
    "plant": "ficus, cactus, orchid, yucca, bamboo, bonsai tree, spathiphyllum",
    "rug": "doormat, bathmat",
    "sink": "sink cabinet, washstand, vanity",
    "stereo set": "stereo amplifier, mp base, mp station",
    "table": "nightstand, night stand",
    "table lamp": "work lamp, little lamp",
    "floor lamp": "floor uplight",
    "toilet": "water closet",
    "toy": "teddy bear, doll, rocking horse, toy train",
    "tv stand": "television cabinet",
    "utensil holder": "utensils pot",
    "vase": "pottery",
    "wall lamp": "wall uplight, wall spotlight",
}
_CATALOG_LEXICON = Lexicon(_CATALOG_SYNONYMS, _CATALOG_SYNONYMS, plurals=True)
# Phrases that would match a class, but denote a different object.
_EXCLUDED_PHRASES = (
    "baby bed", "bar table", "ceiling fan", "ceiling lamp", "chandelier lamp", "changing table",
    "football table", "hanging lamp", "outdoor lamp", "pendant lamp", "pool table", "street lamp",
    "table fan", "water heater", "spray bottle", "cooktop", "hob", "induction cooker",
    "paper towel holder",
)  # fmt: skip
_MIN_FLOOR_LAMP_HEIGHT_METRES = 1.0
MAX_NAME_LENGTH = 200
_NOT_BATHROOM_PATTERN = r"^(?!.*\b(bath|bathroom|medicine)\b).*"
WALL_CABINET_PATTERN = _NOT_BATHROOM_PATTERN + r"\b(upper|wall|overhead)\b.* (cabinet|cupboard)$"
BAR_STOOL_PATTERN = r"\b(bar|counter|kitchen|high) ?stool$"
_CABINET_PATTERN = _NOT_BATHROOM_PATTERN + r"\b(cabinet|cupboard)$"
# (pattern, class, minimum height, minimum elevation), in metres. The first match applies.
_PLACED_OBJECT_RULES = (
    (WALL_CABINET_PATTERN, "kitchen cabinet", 0, 0),
    (r"\bkitchen\b.* (cabinet|cupboard)$|\bisland extension$", "kitchen cabinet", 0, 0),
    (_CABINET_PATTERN, "kitchen cabinet", 0, 1.0),
    (_CABINET_PATTERN, "wardrobe cabinet", 1.5, 0),
    (_CABINET_PATTERN, "dresser", 0, 0),
    (BAR_STOOL_PATTERN, "chair", 0, 0),
    (r"(?<!step )\bstool$", "chair", 0.55, 0),
    (r"(?<!step )\bstool$|\bpiano bench$", "ottoman", 0, 0),
    (r"\bbar table$", "table", 0, 0),
    (r"\bconvertible sofa\b", "sofa", 0, 0),
    (r"\bflowers$|\b(flower|plant) box$", "plant", 0, 0),
    (r"\bwindow blind$", "curtain", 0, 0),
)


def tokenize_name(name: str) -> list[str]:
    """Return the lower-case words of `name` without accents or digits, splitting camel case."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", ascii_name).lower())


def infer_object_class(name: str, height: float) -> str | None:
    """Return the class of the head noun of `name`, or None. `height` in metres classifies lamps.

    "Oak table" is a table; "Table tennis bat" is not.
    """
    full_name = " ".join(tokenize_name(name[:MAX_NAME_LENGTH]))
    if full_name in _LABELS_BY_FULL_NAME:
        return _LABELS_BY_FULL_NAME[full_name]
    words = _TRAILING_PHRASE_PATTERN.sub("", full_name).split()
    while words:
        for phrase in (" ".join(words[start:]) for start in range(len(words))):
            if phrase in _EXCLUDED_PHRASES:
                return None
            if phrase == "lamp":
                return "floor lamp" if height > _MIN_FLOOR_LAMP_HEIGHT_METRES else "table lamp"
            if label := _CATALOG_LEXICON.find_label(phrase) or OBJECT_LEXICON.find_label(phrase):
                return label
        if words.pop() not in _MODIFIER_WORDS:
            break
    return None


def infer_placed_object_class(name: str, height: float, elevation: float) -> str | None:
    """Return the nearest class for a name that `infer_object_class` rejects, or None.

    `height` and `elevation`, in metres, separate the kinds of cabinet and stool.
    """
    full_name = " ".join(tokenize_name(name[:MAX_NAME_LENGTH]))
    words = _TRAILING_PHRASE_PATTERN.sub("", full_name).split()
    while words and words[-1] in _MODIFIER_WORDS:
        words.pop()
    for pattern, label, min_height, min_elevation in _PLACED_OBJECT_RULES:
        is_in_range = height >= min_height and max(elevation, 0) >= min_elevation
        if is_in_range and re.search(pattern, " ".join(words)):
            return label
    return None


def infer_room_type(name: str) -> str | None:
    """Return the room type in `name`, or None if it has none or several ("Kitchen / lounge")."""
    words = tokenize_name(name[:MAX_NAME_LENGTH])
    phrases = [
        " ".join(words[start : start + length]) for length in (1, 2) for start in range(len(words))
    ]
    room_types = {
        ROOM_LEXICON.find_label(phrase) or _ROOM_SYNONYMS.get(phrase) for phrase in phrases
    } - {None}
    return room_types.pop() if len(room_types) == 1 else None


_ROOM_SYNONYMS = {
    "bath": "bathroom",
    "child room": "bedroom",
    "dining": "dining room",
    "ensuite": "bathroom",
    "entrance": "hallway",
    "entry": "hallway",
    "guest room": "bedroom",
    "kids room": "bedroom",
    "landing": "hallway",
    "living": "living room",
    "lobby": "hallway",
    "nursery": "bedroom",
    "shower room": "bathroom",
}
