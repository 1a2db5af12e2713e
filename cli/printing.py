"""Checks and summaries, in words."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from hillgraph.runtime.text.formatting import change, count, duration, gain_in_words, pair, sides, uncoloured

_NEXT = {
    "waiting": "Answer with `hillgraph answer accept`, `hillgraph answer keep [REASON]`{edit}.",
    **dict.fromkeys(("steps", "paused", "interrupted", "killed"), "Go on with `hillgraph resume`."),
}


def plain(text: str) -> str:
    """Without control characters, so that a model's or a command's text cannot act on the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", uncoloured(text))


def check_lines(checks: Iterable[Mapping[str, Any]]) -> str:
    lines = []
    for check in checks:
        word = "PASS" if check["passed"] else "WARN" if check["advice"] else "FAIL"
        lines.append(f"{word} {check['name']}: " + check["detail"].replace("\n", "\n     "))
    return plain("\n".join(lines))


def attempt_line(attempt: Mapping[str, Any]) -> str:
    note = attempt["note"].partition("\n")[0][:160]
    line = f"{attempt['iteration']:>3} {attempt['status']:<12} {attempt['description']}"
    return plain(f"{line} ({note})" if note else line)


def question_text(question: Mapping[str, Any]) -> str:
    rows = (("Now", "current"), ("Concern", "concern"), ("Suggested", "suggestion"))
    lines = (f"\n  {label}: {question[key]}" for label, key in rows if question[key])
    said = f"A decision is needed on {question['subject']}.{''.join(lines)}"
    return plain(f"{said}\n\n{question.get('details', '')}".strip())


def measured_lines(summary: Mapping[str, Any]) -> list[str]:
    label, lines = summary["unit"][:1].upper() + summary["unit"][1:], []
    if summary["fresh"]:
        lines.append(f"{label}, on fresh runs: {gain_in_words(summary['fresh'])}")
    elif summary["baseline"] is not None:
        lines.append(f"{label}: {' -> '.join(pair(summary['baseline'], summary['final']))}")
    if summary["holdout"]:
        lines.append(f"Hold-out: {gain_in_words(summary['holdout'])}")
    for name, values in summary.get("numbers", {}).items():
        if not summary["unit"].endswith(f" {name}"):  # the metric itself
            moved = change(values) if "unit" in values else ""
            lines.append(f"  {name}: {' -> '.join(sides(values))}  {moved}".rstrip())
    return lines


def challenge_lines(challenge: Mapping[str, Any] | None) -> list[str]:
    if not challenge or not challenge["changes"]:
        return []
    scripts = f"{count(challenge['tried'], 'script')} tried against {count(challenge['changes'], 'change')}"
    lines = [f"Challenger ({challenge['by'][:80]}): {scripts}. Witnesses: {len(challenge['held']) or 'none'}"]
    for each in challenge["held"]:
        lines.append(f"  {each['name']}{' (waived)' if each['waived'] else ''}: {each['claim']}")
    return lines


def comparison_text(title: str, result: Mapping[str, Any]) -> str:
    verdict = f"{result['outcome']}{', a regression' if result['regression'] else ''}"
    lines = [f"{title}: {verdict}. {result['conclusion']}"]
    lines += measured_lines(result) if result["fresh"] else []
    lines += challenge_lines(result["challenge"])
    lines += [f"\n--- {name}\n{text[:4000].rstrip()}" for name, text in result["scripts"].items()]
    return plain("\n".join([*lines, *(f"Warning: {warning}" for warning in result["warnings"])]))


def extension(summary: Mapping[str, Any]) -> str:
    return f"`hillgraph resume --max-iterations {summary['iterations'] + 10}`"


def summary_text(summary: Mapping[str, Any]) -> str:
    usage, reason = summary["usage"], summary["termination_reason"] or "running"
    cost = f", ${usage['dollars']:.2f}" if usage["dollars"] else ""
    detail, calls = summary["termination_detail"], count(usage["calls"], "call")
    lines = [
        f"Run {summary['run']} ({summary['job']}): {reason}" + (f": {detail}" if detail else ""),
        f"Attempts: {summary['iterations']}, of which {summary['accepted']} accepted",
        *(f"Left out: attempt {one['iteration']}, as {one['why']}" for one in summary.get("left_out", ())),
        f"Spent: {calls}, {usage['tokens']:,} tokens{cost}, {duration(usage['seconds'])}",
        *(f"Warning: {warning}" for warning in summary["warnings"]),
    ]
    if summary.get("fork"):
        lines.append(f"Forked from {summary['fork']}, which is its baseline")
    if summary["branch"]:
        lines.append(f"Branch: {summary['branch']} (best commit {summary['best_commit'][:10]})")
    if summary.get("checkpoint"):
        lines.append(f"Checkpoint: {summary['checkpoint']}")
    if summary["outcome"]:
        said = summary["conclusion"] != detail
        lines.append(f"Outcome: {summary['outcome']}." + (f" {summary['conclusion']}" if said else ""))
    lines += measured_lines(summary) + challenge_lines(summary.get("challenge"))
    lines += [f"\n{summary[key].rstrip()}" for key in ("proposal", "closing") if summary.get(key)]
    if question := summary["question"]:
        lines.append(question_text(question))
    if reason in _NEXT:
        amendment = question and question["kind"] == "amendment"
        lines.append(_NEXT[reason].format(edit=" or `hillgraph answer edit TEXT`" if amendment else ""))
    elif summary["outcome"] and summary["iterations"] and reason in ("max_iterations", "plateau"):
        lines.append(f"Try more with {extension(summary)}.")
    return plain("\n".join(lines))


def exit_status(summary: Mapping[str, Any]) -> int:
    unfinished = {"waiting": 3, "paused": 3, "interrupted": 130}
    return unfinished.get(summary["termination_reason"], 4 if summary["outcome"] == "blocked" else 0)
