"""Synonyms of object classes, rooms and prepositions. The lexicon derives plurals and spacing."""

OBJECT_SYNONYMS = {
    "air conditioner": "ac, a/c, ac unit, air con, air conditioning, air conditioning unit",
    "basketball hoop": "hoop, basketball net, basketball ring, basketball goal",
    "bathtub": "bath, tub",
    "bookshelf": "bookcase, shelf, shelving, shelving unit",
    "bunker bed": "bunk bed, bunk",
    "candle": "candlestick",
    "chair": "armchair, dining chair, desk chair, office chair",
    "chessboard": "chess set",
    "clock": "wall clock",
    "coffee machine": "coffee maker, espresso machine, espresso maker",
    "computer": "pc, desktop computer, desktop pc",
    "cup": "mug, teacup, coffee cup, coffee mug",
    "curtain": "drape, drapery, window curtain",
    "cutting board": "chopping board",
    "desk": "writing desk, computer desk, work desk, office desk",
    "dishwasher": "dishwashing machine",
    "dresser": "chest of drawers, chests of drawers, drawers",
    "dressing table": "vanity, vanity table, makeup table",
    "dryer": "drier, tumble dryer, tumble drier, clothes dryer",
    "fireplace": "hearth",
    "fish tank/bowl": "fish tank, fish bowl, goldfish bowl, aquarium, fish tank or bowl",
    "floor lamp": "standing lamp, standard lamp, floor light",
    "food processor": "blender, food mixer, mixer, liquidiser, liquidizer",
    "fruit bowl": "bowl of fruit, fruit basket",
    "gym equipment": "exercise equipment, fitness equipment, workout equipment, exercise machine",
    "hanger": "coat hanger, clothes hanger, coat rack, coat stand, hat stand",
    "heater": "radiator, space heater",
    "iron": "clothes iron, steam iron",
    "kettle": "tea kettle, electric kettle",
    "kitchen cabinet": "kitchen cupboard, kitchen unit, kitchen counter, counter",
    "knife rack": "knife block, knife holder",
    "laptop": "laptop computer, notebook computer",
    "loudspeaker": "speaker",
    "microwave": "microwave oven",
    "mirror": "looking glass, wall mirror",
    "ottoman": "footstool, footrest, pouf, pouffe, hassock",
    "pan": "frying pan, fry pan, saucepan, skillet",
    "partition": "room divider, divider, folding screen",
    "pedestal fan": "fan, standing fan, floor fan, electric fan",
    "picture frame": "picture, painting, photo, photograph, photo frame",
    "plant": "houseplant, pot plant, potted plant, indoor plant",
    "plates": "plate, dish, dinner plate",
    "playstation": "ps4, ps5",
    "range oven": "oven, stove, cooker, range, range cooker, hob, cooktop, stovetop",
    "refrigerator": "fridge, fridge freezer",
    "rug": "carpet, mat, area rug, floor mat",
    "shoes cabinet": "shoe cabinet, shoe cupboard, shoe rack",
    "shower": "shower stall, shower cubicle",
    "sink": "basin, washbasin, hand basin",
    "sofa": "couch, settee, loveseat",
    "stereo set": "stereo, hi fi, stereo system, sound system",
    "table": "dining table, dinner table, coffee table, side table, end table, bedside table, "
    "nightstand, night table, console table",
    "table lamp": "desk lamp, bedside lamp",
    "television": "tv, telly, tv set, television set",
    "toilet": "loo, lavatory, wc",
    "towel rack": "towel rail, towel bar, towel holder",
    "trash can": "bin, dustbin, rubbish bin, waste bin, trash bin, garbage bin, garbage can, "
    "wastebasket, wastepaper basket, trash",
    "tv stand": "television stand, tv unit, tv cabinet, tv table, tv bench, media console",
    "utensil holder": "utensil pot, utensil jar, utensil crock, cutlery holder",
    "vacuum cleaner": "vacuum, hoover",
    "vase": "flower vase",
    "wall lamp": "wall light, sconce, wall sconce",
    "wardrobe cabinet": "wardrobe, closet, armoire",
    "washer": "washing machine, clothes washer",
}

# The ordinary names of the classes whose labels are rare in text.
DISPLAY_NAMES = {
    "bunker bed": "bunk bed",
    "fish tank/bowl": "fish tank",
    "loudspeaker": "speaker",
    "pedestal fan": "fan",
    "range oven": "stove",
    "shoes cabinet": "shoe cabinet",
    "stereo set": "stereo",
    "wardrobe cabinet": "wardrobe",
    "washer": "washing machine",
}

# The kinds of a class that its size and its crops tell apart, each with the phrases that mean it.
SUBTYPES = {
    "chair": {
        "armchair": "armchair",
        "dining chair": "dining chair",
        "office chair": "office chair, desk chair",
    },
    "table": {
        "coffee table": "coffee table",
        "dining table": "dinner table",
        "side table": "end table, bedside table, nightstand, night table, console table",
    },
}

ROOM_SYNONYMS = {
    "bathroom": "washroom, restroom, lavatory, toilet, loo, wc",
    "dining room": "dining area",
    "gym": "home gym, gymnasium, exercise room, fitness room, workout room",
    "hallway": "hall, corridor, passage, passageway, entrance hall, entryway, foyer",
    "kitchen": "kitchenette",
    "living room": "lounge, lounge room, sitting room, front room, family room, living area",
    "office": "study, home office",
}

# Terms that mean any of several classes. The first term of each set of classes is its name.
CATEGORIES_BY_TERM = {
    "lamp": ("table lamp", "floor lamp", "wall lamp"),
    "cabinet": ("kitchen cabinet", "shoes cabinet", "wardrobe cabinet"),
    "cupboard": ("kitchen cabinet", "shoes cabinet", "wardrobe cabinet"),
    "game console": ("playstation", "xbox"),
    "games console": ("playstation", "xbox"),
}

# Terms that match several classes. An error lists the candidates.
AMBIGUOUS_TERMS = {
    "board": ("chessboard", "cutting board", "ironing board"),
    "bowl": ("fish tank/bowl", "fruit bowl"),
    "bureau": ("desk", "dresser"),
    "cabinet": ("kitchen cabinet", "shoes cabinet", "wardrobe cabinet"),
    "console": ("playstation", "xbox"),
    "cupboard": ("kitchen cabinet", "shoes cabinet", "wardrobe cabinet"),
    "desktop": ("computer", "desk"),
    "game console": ("playstation", "xbox"),
    "games console": ("playstation", "xbox"),
    "lamp": ("floor lamp", "table lamp", "wall lamp"),
    "light": ("floor lamp", "table lamp", "wall lamp"),
    "machine": ("coffee machine", "dishwasher", "dryer", "washer"),
    "pot": ("pan", "plant", "utensil holder"),
    "rack": ("hanger", "knife rack", "shoes cabinet", "towel rack"),
    "screen": ("computer", "partition", "television"),
    "seat": ("chair", "ottoman", "sofa"),
    "stand": ("hanger", "tv stand"),
}

PREPOSITION_SYNONYMS = {
    "on": "on top of, ontop of, atop, upon",
    "above": "over",
    "below": "under, underneath, beneath",
    "next to": "beside, alongside, adjacent to, by, near, close to, closest to, "
    "nearest to, nearest",
}

COLOR_SYNONYMS = {
    "blue": "navy",
    "grey": "gray, silver",
    "maroon": "burgundy",
    "purple": "violet",
    "tan": "beige",
    "teal": "turquoise",
}
