"""The names that pretrained models are asked about."""

import re

from eqa_core.question import Target
from eqa_core.question.synonyms import DISPLAY_NAMES

# Every indoor frame shows them, and a detector gives them no reliable box.
SURFACE_NAMES = frozenset(("wall", "floor", "ceiling", "ground"))
SINGULAR_RULES = (
    (r"\bpeople$", "person"),
    (r"\bchildren$", "child"),
    (r"lves$", "lf"),
    (r"knives$", "knife"),
    (r"(?<=..[^aeiouk])ies$", "y"),
    (r"(?<=ch|sh|ss|.x)es$", ""),
    (r"(?<![sui])(?<!clothe)(?<!scissor)(?<!stair)s$", ""),
)


def get_object_name(target: Target) -> str:
    """Return the singular noun of `target` as it was typed, without qualifiers or a part."""
    qualifiers = {*target.modifiers, target.color, "gray" if target.color else None}
    words = [word for word in target.phrase.split() if word not in qualifiers]
    name = " ".join(words[:-1] if target.part else words) or target.noun
    name = DISPLAY_NAMES.get(name, name)
    for pattern, replacement in SINGULAR_RULES:
        if re.search(pattern, name):
            return re.sub(pattern, replacement, name)
    return name
