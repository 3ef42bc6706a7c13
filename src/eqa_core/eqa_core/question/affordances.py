"""The object that serves an activity, for questions such as "where can I sit?"."""

import re

from eqa_core.question.target import Target

_FOOD = r"food|dinner|lunch|meal|leftovers|soup|pizza"
_CLOTHES = r"clothes|clothing|laundry|shirts?|dress(?:es)?"
# The classes, and the pattern of the activity. The first row that matches applies.
_AFFORDANCES = [
    (labels, re.compile(rf"\b(?:{pattern})\b"))
    for labels, pattern in (
        (("sofa", "chair"), r"sit|relax|(?:have|take) a seat"),
        (("bed", "bunker bed"), r"sleep|nap|(?:lie|lay) down"),
        (("trash can",), r"throw|dispose|discard|recycle"),
        (("washer",), rf"(?:wash|do) .*(?:{_CLOTHES})"),
        (("sink",), r"(?:wash|rinse) .*(?:hands|face|dishes|fruit)|brush my teeth|get .*water"),
        (("shower", "bathtub"), r"(?:take|have) a (?:shower|bath)|bathe|wash myself"),
        (("towel rack",), r"dry (?:off|myself|.*(?:hands|face))|(?:hang|dry) .*towels?"),
        (("microwave", "range oven"), rf"(?:heat|warm) .*(?:{_FOOD})|reheat|defrost"),
        (("range oven",), r"cook|bake|fry|boil"),
        (("refrigerator",), rf"keep .*(?:cold|fresh)|chill|store .*(?:{_FOOD}|milk)"),
        (("coffee machine",), r"(?:make|brew|prepare|get) .*coffee"),
        (("hanger",), r"(?:hang|put|leave) .*(?:coat|jacket|hat|scarf)"),
        (("wardrobe cabinet", "dresser"), rf"(?:hang|put|store|keep) .*(?:{_CLOTHES})"),
        (("shoes cabinet",), r"(?:put|store|keep|leave) .*shoes"),
        (("bookshelf",), r"(?:put|store|keep) .*books?"),
        (("mirror",), r"(?:see|look at) myself|check my (?:outfit|makeup|hair|appearance)"),
        (("television",), r"watch .*(?:tv|television|movies?|films?|shows?|news)"),
        (("stereo set", "loudspeaker"), r"(?:play|listen to) .*music"),
        (("gym equipment",), r"work ?out|exercise"),
        (("desk",), r"work|study|do .*homework"),
        (("table",), r"eat|dine"),
        (("clock",), r"(?:check|tell|see|find) the time"),
        (("air conditioner", "pedestal fan"), r"cool"),
        (("heater", "fireplace"), r"warm (?:myself )?up|(?:warm|heat) .*(?:room|house)"),
        (("vacuum cleaner",), r"(?:clean|vacuum) .*(?:floor|carpet|rug)"),
    )
]


def find_affordance(activity: str) -> Target | None:
    """Return the object that serves `activity`, a verb phrase, or None if none is known."""
    labels = next((labels for labels, regex in _AFFORDANCES if regex.search(activity)), None)
    return Target(labels, phrase=labels[0]) if labels else None
