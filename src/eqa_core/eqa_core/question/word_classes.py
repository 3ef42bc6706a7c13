"""The word classes that delimit noun phrases. Any word outside them is taken for a noun."""

from eqa_core.labels import COLOR_NAMES
from eqa_core.question.synonyms import COLOR_SYNONYMS, PREPOSITION_SYNONYMS


def make_word_set(text: str) -> frozenset[str]:
    """Return the set of the space-separated words of `text`."""
    return frozenset(text.split())


def _invert_synonyms(synonyms: dict[str, str]) -> dict[str, str]:
    return {
        phrase: key for key, phrases in synonyms.items() for phrase in (key, *phrases.split(", "))
    }


CANONICAL_COLORS = {name: name for name in COLOR_NAMES} | _invert_synonyms(COLOR_SYNONYMS)
CANONICAL_PREPOSITIONS = _invert_synonyms(PREPOSITION_SYNONYMS)
# These can qualify a target too, but a scene graph has no edges for them.
SPATIAL_PREPOSITIONS = CANONICAL_PREPOSITIONS | _invert_synonyms(
    {
        "in": "inside, inside of, within",
        "behind": "in back of",
        "in front of": "infront of",
        "opposite": "across from, opposite to, facing",
        "left of": "to the left of, on the left of, on the left side of, to the left side of",
        "right of": "to the right of, on the right of, on the right side of, to the right side of",
        "between": "in between",
        "with": "containing, holding",
        "next to": "at, around, against, along",
    }
)

ARTICLES = make_word_set("the a an my our your his her their its this that these those")
QUANTIFIERS = make_word_set(
    "any some all both each every either another many much most more few several no other"
)
NUMERALS = make_word_set("two three four five six seven eight nine ten")
DETERMINERS = ARTICLES | QUANTIFIERS
BE_VERBS = make_word_set("is are was were am be been being")
AUXILIARIES = BE_VERBS | make_word_set(
    "do does did has have had can could will would should shall may might must"
)
INTERROGATIVES = make_word_set("what which where who whose when why how whereabouts")
SUBJECT_PRONOUNS = make_word_set("i we you he she they it")
PERSON_WORDS = make_word_set("anyone anybody someone somebody nobody everyone everybody people")
PRONOUNS = SUBJECT_PRONOUNS | make_word_set(
    "me us him them mine ours myself yourself itself anything something nothing everything "
    "anyone anybody someone somebody nobody everyone everybody"
)
PARTICLES = make_word_set("on off up down out in over away back around forward backward")
FUNCTION_WORDS = (
    DETERMINERS
    | AUXILIARIES
    | INTERROGATIVES
    | PRONOUNS
    | make_word_set(
        "on above below under underneath beneath over next beside besides alongside adjacent by "
        "near nearest closest closer close atop upon ontop in inside within outside into onto at "
        "behind infront between opposite across with without from for to of off up down out away "
        "around against along among through toward towards about after before during than as like "
        "and or but if whether so because while then also too very not never there here still yet "
        "already now today tonight yesterday please again ever just really currently anywhere "
        "somewhere else straight relative "
        "enough together well only farthest furthest except 's , /"
    )
)

SIZE_ADJECTIVES = {
    **dict.fromkeys(make_word_set("big bigger biggest large larger largest huge"), 1),
    **dict.fromkeys(make_word_set("small smaller smallest little tiny"), -1),
}
SHADE_ADJECTIVES = make_word_set("light dark pale bright deep")
# Before a class they keep the class; after a noun they are the predicate.
ADJECTIVES = SIZE_ADJECTIVES.keys() | make_word_set(
    "open shut empty full clean dirty wet dry lit broken tidy untidy messy asleep awake ready ajar "
    "new old hot cold warm tall short long wide narrow high low round square rectangular oval "
    "modern antique nice comfy comfortable soft heavy favorite favourite spare main same dark "
    "bright dusty alive dead ok okay fine visible available transparent colorful colourful plain "
    "first second third last left right upper lower middle far upstairs downstairs free unmade "
    "taller shorter higher longer wider tallest spacious present flat upright fresh neat"
)
MATERIALS_BY_FAMILY = {
    "wooden": make_word_set("wood wooden oak pine bamboo wicker"),
    "metal": make_word_set("metal iron steel stainless brass copper"),
    "glass": make_word_set("glass"),
    "plastic": make_word_set("plastic"),
    "leather": make_word_set("leather"),
    "fabric": make_word_set("fabric velvet wool"),
    "stone": make_word_set("marble stone granite ceramic porcelain"),
}
MATERIALS = frozenset().union(*MATERIALS_BY_FAMILY.values())
# They follow a subject, and are seldom the head of a compound.
PREDICATE_VERBS = make_word_set(
    "made kept put done gone drawn hung worn seen shown thrown stuck used go goes went get gets "
    "got look looks say says show shows need needs work works contain contains hold holds seem "
    "seems appear appears come comes fit fits live lives sit sits lie lies hang hangs belong "
    "belongs want wants match flush eat eats sleep sleeps cost smell feel run runs use "
    "make see"
)
# Nouns that end like a participle.
PARTICIPIAL_NOUNS = make_word_set(
    "painting drawing ceiling railing clothing bedding shelving building lighting flooring awning "
    "earring dressing seasoning opening packaging landing siding molding moulding tubing wiring "
    "conditioning stocking pudding keyring string daybed flowerbed sofabed seed speed shed sled "
    "thing king ring wing swing spring sling bed red"
)
PART_NOUNS = make_word_set(
    "door drawer handle knob leg lid seat top screen frame surface edge base arm back shade "
    "burner button dial display headboard tap faucet drain"
)
SURFACE_NOUNS = make_word_set("wall floor ceiling corner")
FIXTURE_NOUNS = SURFACE_NOUNS | make_word_set("door doorway window light blind countertop")
# After a colour word they form a compound: "orange juice" is not juice that is orange.
COLOR_COMPOUND_HEADS = make_word_set("juice tea wine pepper rice bread sugar bean board peel")
# "The edge of the table" is about the table, whereas "a bottle of wine" is one name.
RELATIONAL_NOUNS = make_word_set(
    "color colour kind type sort number size shape name brand material pattern style state status "
    "side front middle center centre bottom end left right rest one piece pair set amount height "
    "width length location position content purpose condition make model top back part half foot"
)
GENERIC_NOUNS = make_word_set("thing object item stuff one furniture device appliance")
ABSTRACT_NOUNS = make_word_set(
    "time day weather room house home flat apartment scene image video place space spot area way "
    "building view point question answer idea lot bit moment morning evening night temperature "
    "direction distance reason problem chance minute hour week year world life season date "
    "attic basement cellar pantry porch balcony patio garden yard "
    "city party guest friend rule internet company movie speed path plan story news joke "
    "level dinner lunch breakfast work job mess noise smell"
)


# Spelling is corrected to these as well as to the names of classes and rooms.
HOUSEHOLD_NOUNS = make_word_set(
    "backpack suitcase basket laundry bucket newspaper magazine pillow cushion blanket clothes "
    "jacket sweater shoes slippers umbrella guitar bicycle broom ladder statue toaster banana "
    "cutlery scissors tissue phone remote control keyboard printer monitor charger headphones "
    "glasses wallet purse window ceiling stairs staircase toothbrush toothpaste shampoo medicine "
    "whiteboard notebook calendar thermostat router package outlet switch person hair door"
)


def is_participle(word: str) -> bool:
    """Return whether `word` ends in -ed or -ing and is not a common noun."""
    return word.endswith(("ed", "ing")) and word not in PARTICIPIAL_NOUNS


def is_adverb(word: str) -> bool:
    """Return whether `word` ends in -ly. The length excludes "telly" and "lily"."""
    return word.endswith("ly") and len(word) > 5 and word not in ("family", "butterfly")


def is_in_word_set(word: str, nouns: frozenset[str]) -> bool:
    """Return whether `word`, or its singular, is in `nouns`."""
    return word in nouns or word.removesuffix("s") in nouns
