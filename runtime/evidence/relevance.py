"""How much a text has to do with a query, by the words that they share."""

import re

_STOP_WORDS = """
    a about after all also an and any are as at be been but by can could did do does for from had has
    have how if in into is it its may more must no not of on or our should so than that the their them
    then there these they this to was we were what when where which while who why will with would you your
"""
_COMMON = frozenset(_STOP_WORDS.split())
# Chinese and Japanese put no spaces between words, so each character counts as one.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]{2,}")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$")


def content_words(text: str) -> set[str]:
    return {_ENDING.sub("", word) for word in set(_WORD.findall(text.casefold())) - _COMMON}


def overlap(query: str, text: str) -> float:
    """The share of the query's content words that the text holds."""
    wanted = content_words(query)
    return len(wanted & content_words(text)) / len(wanted) if wanted else 0.0
