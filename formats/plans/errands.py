"""Which steps only a person can take, and which task closes a plan.

Nothing builds or judges a person's step, so each pattern asks that the text is that and no more. In doubt
it is ordinary work, which at worst ends as a question.
"""

import re
from functools import lru_cache

from hillgraph.formats.plans.criteria import CRITERIA_LABEL
from hillgraph.formats.plans.outline import HEAD, Outline, depth, label
from hillgraph.formats.plans.tasks import CHECK, Task

_TRY = r"(?:smoke.?test|test|verify|check|confirm|inspect|review|try|validate|exercise)"
_TRIAL = r"(?:(?:smoke|e2e|end.to.end|ui|browser|visual|integration) )?(?:test(?:s|ing)?|qa)"
_BY_HAND = rf"(?:manual|human) (?:{_TRIAL}|verification|validation|checks?|steps?|smoke(?: check)?)"
_THEN = r"(?: ?[:(—–]| -|\.?$)"
_LIVE = (
    r"(?:production|prod|staging|(?:test)?pypi|npm|crates\.io|testflight|(?:app|play) store)(?: environment)?"
)
# As in "Deploy the login fixes to staging", and not "Deploy script applies changes to staging".
_SHIPPED = r"(?: [\w-]*[^\Ws]){0,3} (?:fix(?:es)?|changes|migration)"
_FOR_A_PERSON = re.compile(
    rf"(?:final )?{_BY_HAND}{_THEN}|manual ?:|manually {_TRY}\b|(?:perform|do|run) (?:a |the )?{_BY_HAND}\b"
    rf"|manual {_TRIAL} (?:of|on|in|with|across)\b(?!.*\b(?:is|are|must|shall|should|can)\b)"
    rf"|{_TRY} (?:it |this |everything )?(?:manually|by hand|on an? (?:real|physical) \w+)\b"
    rf"|(?:deploy|publish|release|ship)(?: it| the \w+|{_SHIPPED})? to (?:the )?{_LIVE}(?:{_THEN}| and )"
    r"|(?:final\] )?(?:move|archive) (?:this |the )?plan(?: file)?"
    r"(?: to \S*(?:completed|done|archive)\S*(?: .*)?)?\.?$"
    r"|(?:open|create|submit|merge) (?:a |the )?(?:pr|pull request)(?: for review| (?:to|into) \w+)?\.?$"
    r"|(?:get|obtain|await) (?:\w+ )?(?:sign-?off|approval)(?: from [\w ]+)?\.?$"
)
_WORK = re.compile(
    r"(?:^|[,;:.] |\b(?:and|then) )(?:add|build|implement|create|write|fix|update|refactor|remove|delete|"
    r"document|extend|rename|replace|modify|change|make|support|automate)\b(?! (?:a |the )?(?:pr|pull)\b)"
)
# A second demand may not be a manual one, and a command that is to pass needs no person.
_MORE = re.compile(
    r"[.;] \w|, (?:and )?(?:test|verify|ensure|run|check)\b|\b(?:unit|automated|pass(?:es)?)\b"
)
_SECTION = re.compile(
    rf"(?:{_BY_HAND}|manual(?=:)|post.?(?:completion|merge|deploy(?:ment)?))(?: steps)?{_THEN}"
)
_CHECKING = (
    r"verif(?:y|ication)|validat(?:e|ion)|check(?:s|point)?|test(?:s|ing)?|review|qa|clean.?up|polish"
    r"|integration|regression|build|lint|documentation|docs|commit|pass|sweep|run|gates?|suite|smoke"
)
_WHOLE = r"final|full|end.to.end|e2e|overall|all|everything"
_CLOSES = re.compile(
    rf"(?=.*\b(?:{_WHOLE})\b)(?:(?:{_WHOLE}|{_CHECKING}|and|the|ensure)\b\W*)+$|final\]"
    r"|final (?:verification|checkpoint)(?: ?[:(—–]| -| and )|verify (?:all |the )?acceptance criteria\.?$"
    r"|wrap.?up$|verification$"
)


def _plain(text: str) -> str:
    """In lower case, without emphasis, or a number or a tag at its start."""
    words = " ".join(re.sub(r"[*`]", "", text[:HEAD]).lower().split())
    return re.sub(r"^(?:\W|\[[ x]\]|(?:step |phase |t|us-)?\d[\d.]*[a-z]?\b|(?:p|us\d+)\])*", "", words)


def is_for_a_person(text: str) -> bool:
    plain = _plain(text)
    return bool(_FOR_A_PERSON.match(plain)) and not (
        len(text) > HEAD or _MORE.search(plain) or asks_for_work(text)
    )


def asks_for_work(text: str) -> bool:
    """Whether any part of it is something to build, or has a command that judges it."""
    return any(CHECK.search(line) or _WORK.search(_plain(line)) for line in text.splitlines())


@lru_cache(maxsize=2)
def manual_lines(outline: Outline) -> frozenset[int]:
    """The lines that a heading or a label gives to a person. "Manual entry" gives none."""
    found, level, is_label = set[int](), 0, False
    for index, line in outline.prose():
        # A bold label has no end of its own, so it takes one list or paragraph.
        is_over = (is_label and not line and index - 1 in found) or CRITERIA_LABEL.fullmatch(label(line)[0])
        level = 0 if depth(line) <= level or (level == 7 and is_over) else level
        if level:
            found.update([index, *outline.fenced(index + 1)] if line else [])
        elif 1 < depth(line) < 8 and not re.match(r"\*\*[^*]+\*\*:?\s*[\w`]", line):
            is_label = line.startswith("**")
            under_checks = _plain(line) == "manual" and re.search(
                "(?i)test|verif|valid|criteria", str(outline.above(index))
            )
            level = depth(line) if under_checks or _SECTION.match(_plain(line)) else 0
    return frozenset(found)


def closes(title: str) -> bool:
    return bool(_CLOSES.match(_plain(title)))


def only_checks(task: Task) -> bool:
    """Whether it closes the plan and builds nothing. "Final cleanup" and "E2E tests" have work to do."""
    title, said = _plain(task.title), re.sub(r"(?i)\b(fix|make|check)\b", "", task.body)
    is_checking = re.search(r"verif|valid|check|^run\b", title) and not re.search("doc|clean|polish", title)
    return bool(closes(task.title) and is_checking) and not (task.lists_files or asks_for_work(said))
