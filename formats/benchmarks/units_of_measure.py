"""The unit that follows a number, and how many of one unit make another."""

import re
from functools import lru_cache

_WORD = r"(?:[^\W\d]|[%/°])++"
_MULTIPLE = r"(?:[kKMGT]|thousand|million|billion)"
# A word that names the next value, as in `5 elapsed=3`, is no unit. Nor is a file's name.
_ENDS_HERE = r"(?!\w|[.-]\w| ?[:=] ?[-+.]?\d)"
UNIT = re.compile(rf"[^\S\t\n]?((?:{_MULTIPLE} )?{_WORD}(?: (?:/|per) {_WORD})?){_ENDS_HERE}")
_SPELLINGS = {
    ("s", 1e-9): "nsecs?|nanos(econds?)?",
    ("s", 1e-6): "[uμµ]secs?|micros(econds?)?",
    ("s", 1e-3): "msecs?|millis(econds?)?",
    ("s", 1): "secs?|seconds?",
    ("s", 60): "mins?|minutes?",
    ("s", 3600): "h|hrs?|hours?",
    ("B", 1): "bytes?",
}
_SMALL = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3}
_LARGE = {"k": 1, "K": 1, "kilo": 1, "M": 2, "mega": 2, "G": 3, "giga": 3, "T": 4}
_LARGE |= {"thousand": 1, "million": 2, "billion": 3}


def _meanings(unit: str, bare_step: int) -> dict[str, float]:
    """Each base unit that this may be a multiple of. `kops` is one of itself, or a thousand `ops`."""
    splits = [(unit, 1.0)]
    splits += [(unit[1:], _SMALL[unit[0]])] if unit[1:] and unit[0] in _SMALL else []
    for prefix, power in _LARGE.items():
        if unit.startswith(prefix):
            rest = unit.removeprefix(prefix).strip()
            step = 1024 if rest in ("i", "iB", "ib", "ibit") else 1000 if rest else bare_step
            splits.append((rest.removeprefix("i") if rest and step == 1024 else rest, step**power))
    meanings: dict[str, float] = {"s": 60} if unit == "m" else {"B": 1024} if unit == "K" else {}
    for stem, factor in splits:
        spelt = (key for key, words in _SPELLINGS.items() if re.fullmatch(words, stem, re.I))
        singular = re.sub(r"(?<=\w\w)(ies|es|[sey])$", "", stem.lower()) if len(stem) > 2 else stem
        base, size = next(spelt, (singular, 1))
        meanings.setdefault(base, factor * size)
    if len(unit) == 2 and unit.islower() and unit[0] in "kmg" and unit[1] == "b":  # as bundlers write it
        return {"B": 1000 ** ("kmg".index(unit[0]) + 1)}
    return meanings


@lru_cache
def factor(unit: str, wanted: str) -> float | None:
    """How many of `wanted` make one `unit`, or None if they measure different things."""
    ours, theirs = (re.split(r" ?/ ?| per ", name) for name in (unit, wanted))
    if len(ours) != len(theirs):
        return None
    # `du -h` counts a bare K, M or G in 1,024s. Whoever writes a small k counts in thousands.
    bare_step = 1000 if {ours[0], theirs[0]} & {"k", "thousand", "million", "billion"} else 1024
    result = 1.0
    for place, (one, other) in enumerate(zip(ours, theirs, strict=True)):
        have, want = _meanings(one, bare_step), _meanings(other, bare_step)
        ratio = next((have[base] / want[base] for base in have if base in want), None)
        if ratio is None:
            return None
        result *= 1 / ratio if place else ratio
    return result
