"""Text normalisation and tokenisation."""

import re
import unicodedata

PUNCTUATION_TOKEN = ","  # replaces any run of sentence punctuation

_NORMALIZATION_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[\u2018\u2019\u02bc\u2032`']+", "'"),
        (r"\bt\.v\b\.?", "tv"),
        (r"[-_\u2010-\u2015\"\u201c\u201d\u00ab\u00bb()]", " "),
        (r"[.,;:?!\u00bf][\s.,;:?!]*", f" {PUNCTUATION_TOKEN} "),
        (r"/", " / "),
        (r"&", " and "),
        (r"[\U0001f600-\U0001f64f\U0001f914\U0001f44d]", " "),  # emoticons name no object
        (r"(?<!\w)'(?!s\b)|'(?!\w)", " "),  # quotation marks, and the end of "plates'"
        (r"\b(?:wat|wot|wut)(?='?s?\b)", "what"),
        (r"\bdinning\b", "dining"),  # a common typo that is in the dictionary
        (r"\b(what|where|who|there|that|how)(?:\s*')?s\b", r"\1 is"),
        (r"\bit's\b", "it is"),
        (r"\b(what|where|you|we|they)'re\b", r"\1 are"),
        (r"\b(what|where)'d\b", r"\1 did"),
        (r"\bi'?m\b", "i am"),
        (r"\bi've\b|\bive\b", "i have"),
        (r"\bi'd\b", "i would"),
        (r"\b(?:can'?t|cannot)\b", "can n't"),
        (r"\b(is|are|was|were|do|does|did|has|have|could|would|should)n'?t\b", r"\1 n't"),
        (r"\bu\b(?! shape)", "you"),
        (r"\br\b", "are"),
        (r"\bur\b", "your"),
        (r"\b(?:pls|plz)\b", "please"),
        (r"\bthx\b", "thanks"),
        (r"\bgoto\b", "go to"),
        (r"\bno ?one\b", "nobody"),
        (r"'s\b", " 's"),
    )
]


def split_words(text: str) -> list[str]:
    """Return lower-case tokens. Unknown characters are kept, so that errors can quote them."""
    # An acute accent is often typed for an apostrophe, and NFKC would decompose it.
    text = unicodedata.normalize("NFKC", text.replace("\u00b4", "'")).casefold()
    # Remove invisible format characters, such as the byte-order mark.
    text = "".join(character for character in text if unicodedata.category(character) != "Cf")
    for pattern, replacement in _NORMALIZATION_RULES:
        text = pattern.sub(replacement, text)
    return text.split()
