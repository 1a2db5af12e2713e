"""The built-in check types. A function's name is the type, and its keywords are an eval file's parameters."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from pydantic import PositiveInt

from hillgraph.jobs.skills.page import Page, without_spans, words
from hillgraph.jobs.skills.vocabulary import COMMON, DIRECTIVES, HEDGES, VAGUE, VERBS

SPEC_FIELDS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")

_WHEN = re.compile(
    r"\b(?:when(?:ever)?|use (?:this |it )?(?:skill )?(?:for|to|if|after|before|on|during)|triggers? on)\b",
    re.I,
)
_OWN_FILE = re.compile(
    r"(?:\$\{?CLAUDE_SKILL_DIR\}?/|\{baseDir\}/|(?<![\w/.}~-])(?:\./)?(?=(?:references|scripts|assets)/))"
    r"([\w./-]{1,300}\.\w+)(?![\w/*{<-])"
)
_LINK = re.compile(r"\]\((?![a-zA-Z][\w+.-]{0,30}:|[/#~$])([^\s()<>{}*#?]{1,300})(?:[#?\s][^()]{0,300})?\)")
_CONCRETE = re.compile(r"`|\d|(?<!\S)--\w|\w[/_]\w|\w\.[a-z]{2,4}\b|^\|")


@dataclass(frozen=True)
class Skill:
    folder: str  # its name alone
    page: Page
    exists: Callable[[str], bool]  # for a path relative to the folder

    @property
    def description(self) -> str:
        return self.page.field("description")


class Finding(NamedTuple):
    passed: bool
    evidence: str
    manual: bool = False  # the fix would change how the skill behaves, so it is left to its owner


CHECKS: dict[str, Callable[..., Finding]] = {}


def check(function: Callable[..., Finding]) -> Callable[..., Finding]:
    CHECKS[function.__name__] = function
    return function


def _some(items: Iterable[object]) -> str:
    listed = list(dict.fromkeys(map(str, items)))
    return ", ".join(listed[:8]) + (f" and {len(listed) - 8} more" if len(listed) > 8 else "")


def _none_of(found: Iterable[object], label: str) -> Finding:
    listed = _some(found)
    return Finding(not listed, f"{label}: {listed or 'none'}")


def _phrases(text: str, phrases: Iterable[str]) -> list[str]:
    flat = f" {' '.join(words(text))} "
    return [phrase for phrase in phrases if f" {' '.join(words(phrase))} " in flat]


def name_is_in_use(page: Page) -> bool:
    """People type a namespaced name, or one that the skill shows as `/name`: renaming it would break that."""
    name = page.field_source("name").strip("\"'") if "name" in page.field_lines else ""
    return ":" in name or bool(name and re.search(rf"(?<![\w./])/{re.escape(name)}(?![\w-])", page.body))


# The Agent Skills specification


@check
def spec_frontmatter(skill: Skill) -> Finding:
    return Finding(not skill.page.problem, skill.page.problem or "the front matter is valid YAML")


@check
def spec_name(skill: Skill) -> Finding:
    name, manual = skill.page.field("name"), name_is_in_use(skill.page)
    if not name:
        return Finding(False, f"no `name` can be read; it should be `{skill.folder}`", manual)
    if len(name) > 64 or name != name.lower() or not all(piece.isalnum() for piece in name.split("-")):
        rule = "1-64 lowercase letters, digits and single inner hyphens"
        return Finding(False, f"`{name[:80]}` is not {rule}", manual or name == skill.folder)
    return Finding(name == skill.folder, f"the name is `{name}`, and the folder `{skill.folder}`", manual)


@check
def spec_description(skill: Skill) -> Finding:
    return description_length(skill, min=1, max=1024)


@check
def spec_fields(skill: Skill) -> Finding:
    page = skill.page
    extra = [key for key in page.fields or page.field_lines if key not in SPEC_FIELDS]
    return _none_of(extra, "fields outside the specification")._replace(manual=True)


# Front matter


@check
def frontmatter_field(skill: Skill, field: str, expected: str | bool | float | None = None) -> Finding:
    value = skill.page.fields.get(field.lower())
    if value is None or value == "":
        return Finding(False, skill.page.problem or f"`{field}` is missing")
    if expected is None:
        return Finding(True, f"`{field}` is present")
    same = value == expected or str(value).casefold() == str(expected).casefold()
    return Finding(same, f"`{field}` is {str(value)[:80]!r}; expected {expected!r}")


@check
def description_length(skill: Skill, min: int = 50, max: int = 300) -> Finding:
    size = len(skill.description)
    return Finding(min <= size <= max, f"the description has {size} characters; wanted {min}-{max}")


@check
def description_keywords(skill: Skill, min: int = 3, keywords: Sequence[str] = ()) -> Finding:
    """With no list, a keyword is an uncommon word that the body uses too."""
    if keywords:
        found = [word for word in keywords if word.casefold() in skill.description.casefold()]
    else:
        body = Counter(w for w in words(skill.page.body) if len(w) > 2 and w.isalpha() and w not in COMMON)
        stems = {word.removesuffix("s") for word in body}
        found = [word for word in dict.fromkeys(words(skill.description)) if word.removesuffix("s") in stems]
        keywords = [word for word, _ in body.most_common(8)]
    return Finding(len(found) >= min, f"{len(found)} keywords; wanted {min}, such as {_some(keywords)}")


@check
def description_no_vague(skill: Skill, forbidden: Sequence[str] = VAGUE) -> Finding:
    if not skill.description:
        return Finding(False, "no description can be read")
    return _none_of(_phrases(skill.description, forbidden), "vague words in the description")


@check
def description_structure(skill: Skill) -> Finding:
    if not _WHEN.search(skill.description):
        return Finding(False, 'the description has no "Use when ..." sentence')
    return Finding(len(skill.description.split()) >= 6, "the description says when; it must also say what")


# Sections and size


def _place(page: Page, section: str) -> int | None:
    """Which heading is this section's. It may go on with a remark, as in `Iron Laws (never break)`."""
    titles = ((part.title, re.split(r"[(:—–]| -+ ", part.title)[0]) for part in page.parts)
    return next((n for n, forms in enumerate(titles) if words(section) in map(words, forms)), None)


@check
def section_exists(skill: Skill, section: str) -> Finding:
    found = _place(skill.page, section) is not None
    return Finding(found, f"there is {'a' if found else 'no'} section called {section!r}")


@check
def section_order(skill: Skill, expected_order: Sequence[str]) -> Finding:
    places = {title: _place(skill.page, title) for title in expected_order}
    if missing := [title for title, place in places.items() if place is None]:
        return _none_of(missing, "missing sections")
    found = sorted(expected_order, key=lambda title: places[title] or 0)
    return Finding(found == list(expected_order), f"found {_some(found)}; wanted {_some(expected_order)}")


@check
def max_section_lines(skill: Skill, max: int = 40) -> Finding:
    page = skill.page
    texts = [(part.title, page.lines[part.body : part.end]) for part in page.parts]
    texts.append(("before any heading", page.lines[page.body_start : page.parts[0].start if texts else None]))
    sizes = ((title, len("\n".join(lines).strip().split("\n"))) for title, lines in texts)
    return _none_of(
        (f"{title!r} ({size})" for title, size in sizes if size > max), f"sections over {max} lines"
    )


@check
def line_count(skill: Skill, target: int = 100, tolerance: int = 85) -> Finding:
    """Shorter than the target always passes."""
    size = len(skill.page.lines)
    return Finding(size <= target + tolerance, f"{size} lines; at most {target + tolerance}")


@check
def token_estimate(skill: Skill, max_tokens: int = 500) -> Finding:
    tokens = len(skill.page.body.split()) * 4 // 3
    return Finding(tokens <= max_tokens, f"about {tokens} tokens; at most {max_tokens}")


@check
def workflow_step_coverage(skill: Skill) -> Finding:
    gaps, last = [], 0
    for part in skill.page.parts:
        if step := re.match(r"\W*step (\d{1,4})\b(?!\.\d)", part.title, re.I):
            if int(step[1]) > last + 1:
                gaps.append(f"{part.title!r} should be step {last + 1}")
            last = int(step[1])
    return _none_of(gaps, "gaps in the steps")


# Content


def _hits(page: Page, pattern: re.Pattern[str], prose_only: bool) -> list[tuple[int, str]]:
    texts = [(at, without_spans(text)) for at, text in page.paragraphs] if prose_only else [(0, page.text)]
    hits, pattern = [], re.compile(pattern.pattern, pattern.flags | re.M)
    for line, text in texts:
        seen = 0
        for match in pattern.finditer(text):
            line, seen = line + text.count("\n", seen, match.start()), match.start()
            hits.append((line, match[0]))
    return hits


@check
def content_present(skill: Skill, pattern: re.Pattern[str], prose_only: bool = False) -> Finding:
    found = bool(_hits(skill.page, pattern, prose_only))
    return Finding(found, f"{'found' if found else 'nothing matches'} /{pattern.pattern}/")


@check
def content_absent(skill: Skill, pattern: re.Pattern[str], prose_only: bool = False) -> Finding:
    hits = _hits(skill.page, pattern, prose_only)[:50]
    return _none_of((f"{text[:80]!r} in {skill.page.title_at(line)!r}" for line, text in hits), "found")


@check
def grep_count(
    skill: Skill, pattern: re.Pattern[str], min: int = 0, max: int = 999, prose_only: bool = False
) -> Finding:
    count = len(_hits(skill.page, pattern, prose_only))
    return Finding(min <= count <= max, f"/{pattern.pattern}/ matches {count} times; wanted {min}-{max}")


@check
def valid_file_refs(skill: Skill) -> Finding:
    """Not in code blocks. A `scripts/` or `assets/` that the skill lacks is taken for the project's."""
    paths = []
    for at, line in skill.page.prose:
        paths += [(at, unquote(path)) for path in _LINK.findall(without_spans(line))]
        for match in _OWN_FILE.finditer(line):
            folder = match[1].partition("/")[0]
            if match[0][0] in "${" or folder == "references" or skill.exists(folder):
                paths.append((at, match[1]))
    missing = [(at, path) for at, path in paths if not skill.exists(posixpath.normpath(path))][:50]
    return _none_of((f"{path} in {skill.page.title_at(at)!r}" for at, path in missing), "missing files")


@check
def has_examples(skill: Skill, min_blocks: int = 1) -> Finding:
    count = sum(bool(block.content.strip()) for block in skill.page.blocks)
    return Finding(count >= min_blocks, f"{count} code blocks; wanted {min_blocks}")


@check
def closed_fences(skill: Skill) -> Finding:
    return _none_of(filter(None, [skill.page.open_fence]), "the line of a fence that is never closed")


@check
def no_duplication(skill: Skill, ngram_size: PositiveInt = 5, max_dupes: int = 3) -> Finding:
    """Counts runs of words that stand in more than one section."""
    page, titles = skill.page, {part.start: part.title for part in skill.page.parts}
    homes: dict[tuple[str, ...], dict[int, None]] = {}
    starts, home = sorted(titles, reverse=True), -1
    for at, text in page.paragraphs:
        while starts and starts[-1] <= at:
            home = starts.pop()
        run = words(without_spans(text))
        for n in range(len(run) - ngram_size + 1):
            homes.setdefault(tuple(run[n : n + ngram_size]), {})[home] = None
    repeated = {phrase: list(found)[:2] for phrase, found in homes.items() if len(found) > 1}
    pairs = {(a, b): " ".join(run) for run, (a, b) in reversed(repeated.items())}
    where = _some(f"{text!r} in {titles.get(a, '')!r} and {titles[b]!r}" for (a, b), text in pairs.items())
    evidence = f"{len(repeated)} repeated phrases; at most {max_dupes}"
    return Finding(len(repeated) <= max_dupes, f"{evidence}: {where}" if where else evidence)


def _share(hits: Sequence[bool], least: float, what: str) -> Finding:
    share = sum(hits) / max(len(hits), 1)
    return Finding(share >= least, f"{sum(hits)} of {len(hits)} {what} ({share:.0%}); wanted {least:.0%}")


def _instructs(paragraph: str) -> bool:
    clauses = (words(clause) for clause in re.split(r"[.:;,—]\W", paragraph))
    return any(clause and clause[0] in VERBS for clause in clauses) or bool(DIRECTIVES & {*words(paragraph)})


@check
def action_density(skill: Skill, min_ratio: float = 0.25) -> Finding:
    """By paragraph and list item, so that rewrapping a line changes nothing."""
    hits = [_instructs(text) for _, text in skill.page.paragraphs]
    return _share(
        hits, min_ratio, "paragraphs give an instruction, starting with a verb such as Run or Check"
    )


@check
def specificity_ratio(skill: Skill, min_ratio: float = 0.15) -> Finding:
    page = skill.page
    hits = [bool(_CONCRETE.search(text)) and not HEDGES & {*words(text)} for _, text in page.paragraphs]
    hits += [bool(block.content.strip()) for block in page.blocks]
    return _share(hits, min_ratio, "paragraphs name a command, path or number, with no hedging")
