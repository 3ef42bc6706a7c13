"""Imperatives: the motion commands, and the detection of all others."""

import re

from eqa_core.errors import EqaError
from eqa_core.question.grammar import strip_filler_phrases
from eqa_core.question.lexicon import find_class_target
from eqa_core.question.model import Command
from eqa_core.question.noun_phrases import find_room, read_whole_target
from eqa_core.question.parse_errors import quote_phrase
from eqa_core.question.word_classes import (
    ARTICLES,
    FUNCTION_WORDS,
    PARTICLES,
    PRONOUNS,
    is_adverb,
    is_participle,
    make_word_set,
)

COMMANDS_HINT = (
    "The commands are 'go to' an object or a room, 'return to the start', 'explore' and 'stop'."
)

# An imperative of one of these verbs asks for information.
_INFORMATION_VERBS = make_word_set(
    "tell find locate look search count describe list name check see answer identify explain "
    "report know say guess compare suppose imagine assume verify confirm thank fit"
)
ACTION_VERBS = make_word_set(
    "go come move drive walk run turn spin rotate follow wait stay bring fetch get give take put "
    "pick grab carry push pull open close shut lock unlock switch start play make cook clean wash "
    "wipe mop sweep tidy feed call send set throw drop lift dance sing jump patrol explore sit "
    "stand leave enter exit approach reverse return stop keep hand pour help remind order buy fix "
    "empty fill dim shutdown reboot restart continue resume avoid climb speed slow hurry show back "
    "water dust vacuum"
)
_REQUEST_PREFIX = re.compile(
    r"^(?:i (?:want|need|would like) you to|let 's|lets|you (?:should|must|can|need to)"
    r"|why do n't you|mind|go ahead and|try to|quickly|slowly|then|and|also) "
)
_MOTION_VERB = r"(?:go|move|drive|walk|head|navigate|come|get|travel|proceed|return|roll|going)"
_START = (
    r"(?:(?:the |your |its )?(?:(?:charging |docking |home |base )?(?:dock|base|station)|charger"
    r"|start(?:ing)?(?: point| position| pose)?|beginning|origin)"
    r"|home|where you (?:started|began|came from))"
)
_STOP = re.compile(
    r"(?:(?:(?:emergency |e )?stop(?: it| that| there| here| right there| moving| driving"
    r"| searching| looking| exploring| mapping| the (?:robot|search)| everything| immediately)?"
    r"|halt|freeze|abort|cancel(?: that| it| the (?:search|question))?|wait(?: here| there)?"
    r"|pause|hold on|(?:stay|stand|hold) (?:still|here|there|put)|do (?:n't|not) move|never ?mind)"
    r"(?: ,)?(?: |$))+"
)
# Whatever follows, as in "no, stop! You will hit the cat".
_URGENT_STOP = re.compile(r"(?:(?:no|oh|whoa|wait|,) )*(?:stop|halt|freeze)(?: it| now)?(?: ,|$)")
_GO_TO_START = re.compile(
    rf"{_MOTION_VERB}(?: back)?(?: to)? {_START}|(?:go|come|head|drive) back|return|dock"
    rf"|back to {_START}|(?:go (?:and )?)?(?:re)?charge(?: yourself)?"
)
_GO_TO = re.compile(
    rf"(?:{_MOTION_VERB}(?: back| over| straight)? (?:to|into|in|towards?|up to|near|next to)"
    r"|(?:take|lead|bring|guide) (?:me|us) to|approach|enter|visit|show (?:me|us)) (.+)"
)
_HOUSE = (
    r"(?:(?:(?:the|this|my|our|your) )?(?:rest of the |whole |entire |new )?"
    r"(?:house|home|flat|apartment|place|building|area|floor|environment|surroundings)"
    r"|(?:all (?:of )?(?:the )?|the )rooms|every room|everything|everywhere)"
)
_EXPLORE = re.compile(
    r"(?:(?:go(?: and)?|start|begin|keep|continue|resume) )?"
    rf"(?:(?:explore|exploring|mapping|patrol)(?: around)?(?: {_HOUSE})?"
    rf"|(?:re ?-?)?(?:map(?: out)?|tour|scan|survey|learn|(?:look|drive|go|walk) around) {_HOUSE}"
    rf"|(?:make|build|create|update|refresh|do|take) (?:a|the|your) (?:map|tour)(?: of {_HOUSE})?)"
    r"(?: again| some more| more)?"
)
_CLAUSE_SEPARATOR = re.compile(r" (?:,|and|then)(?: (?:,|and|then))* ")
_DESTINATION_QUESTION = re.compile(
    rf"{_MOTION_VERB} (?:to|into) (.+?)(?: ,| and| then| to)+ ((?:tell|see|check|find|count|look"
    r"|describe|list|let me know|what|where|which|how|is|are)\b.*)"
)


def split_destination(sentence: str) -> tuple[str, str] | None:
    """Return the destination and the question of "go to the kitchen and count the chairs"."""
    match = _DESTINATION_QUESTION.fullmatch(strip_filler_phrases(sentence))
    return (match[1], strip_filler_phrases(match[2])) if match else None


def match_command(text: str, sentence: str) -> Command | None:
    """Return the command in `sentence`, the tokens of `text`; None if it has no imperative.

    Raises:
        EqaError: If a clause is an imperative that the robot cannot carry out.
    """
    clause = _strip_request_prefix(sentence)
    if _STOP.fullmatch(clause) or _URGENT_STOP.match(clause):
        return Command(text, "stop")
    if _GO_TO_START.fullmatch(clause):
        return Command(text, "go_to_start")
    if _EXPLORE.fullmatch(clause):
        return Command(text, "explore")
    if destination := _GO_TO.fullmatch(clause):
        target = read_whole_target(destination[1].split())
        if target and (target.labels or target.name):
            return Command(text, "go_to_object", target, target.room)
        if room := find_room(destination[1]):
            return Command(text, "go_to_room", room=room)
        if not clause.startswith("show "):
            raise EqaError(
                f"The destination {quote_phrase(destination[1])} is not one object or one known "
                f"room. {COMMANDS_HINT}"
            )
    first_clause, *other_clauses = _CLAUSE_SEPARATOR.split(_strip_request_prefix(sentence, False))
    # After "and", a verb can continue a question: "where can I sit and watch TV?".
    if not _is_imperative(first_clause) and first_clause.split()[0] not in _INFORMATION_VERBS:
        other_clauses = sentence.split(" , ")[1:]
    for part in map(_strip_request_prefix, (first_clause, *other_clauses)):
        if _is_imperative(part) and (part == _strip_request_prefix(first_clause) or " " in part):
            raise EqaError(
                f"{quote_phrase(part)} is a command that the robot cannot carry out. "
                f"{COMMANDS_HINT}"
            )
    return None


def _strip_request_prefix(sentence: str, keep_show: bool = True) -> str:
    """Return `sentence` without fillers. "Show me" is a filler only before a question."""
    stripped = strip_filler_phrases(_REQUEST_PREFIX.sub("", strip_filler_phrases(sentence)))
    is_shown = re.search(rf"\bshow (?:me|us) {re.escape(stripped)}", sentence)
    if keep_show and is_shown and not re.search(r"\b(?:colou?r|location)\b", stripped):
        return f"show me {stripped}" if stripped.split()[0] in ARTICLES else stripped
    return re.sub(r"^go (?:and )?(?=find|look|count|search)", "", stripped) or sentence


def _is_imperative(clause: str) -> bool:
    """A known verb, or any content word before an object or a particle: "water the plants"."""
    verb, following = [*clause.split(), "", ""][:2]
    if verb in ("never", "always"):
        return following in ACTION_VERBS
    if verb == "do":
        return following in ("n't", "not", "a", "it", "that") and not re.match(
            r"do \S+ (?:i|we|you)\b", clause
        )
    if verb in _INFORMATION_VERBS or verb in FUNCTION_WORDS - {"close"} or is_adverb(verb):
        return False
    if verb in ACTION_VERBS:
        is_noun = following in ("is", "are", "or", "color", "colour")
        return not (is_noun or (following and find_class_target(f"{verb} {following}")))
    if is_participle(verb) or verb in ("color", "colour") or not verb.isalpha():
        return False
    return following in ARTICLES - {"that"} | PRONOUNS | {"all", "some"} or (
        following in PARTICLES - {"in", "on", "over"} and not find_class_target(verb)
    )
