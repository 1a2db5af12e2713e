"""Whether an agent called the tools that a case expects."""

from collections.abc import Mapping
from typing import Any

from hillgraph.cases.case import Case
from hillgraph.cases.scorers.grader import AppReply, Grader, Mark
from hillgraph.cases.scorers.text import plain
from hillgraph.runtime.apps.tracing import said
from hillgraph.runtime.errors import InputError


def _fits(wanted: Mapping[str, Any], made: Mapping[str, Any]) -> bool:
    """Arguments that the case leaves out may be anything."""
    args = made["args"] if isinstance(made["args"], dict) else {}
    pairs = ((value, args.get(name)) for name, value in (wanted["args"] or {}).items())
    are_same = (
        plain(a) == plain(b) if isinstance(a, str) and isinstance(b, str) else a == b for a, b in pairs
    )
    return bool(wanted["name"].lower() == str(made["name"]).lower() and all(are_same))


class ToolCalls(Grader):
    def check(self, case: Case) -> None:
        usable = (isinstance(c["name"], str) and isinstance(c["args"], dict | None) for c in case.calls or ())
        if case.calls is None or not all(usable):
            advice = 'Give it `tool_calls`, such as ["search"], [{"name": "search", "args": {}}] or [].'
            raise InputError(f"{case.where}: it does not say which tools are to be called. {advice}")

    def mark(self, case: Case, reply: str) -> Mark:
        """The most calls that match in order, as a share of the longer list. So a needless call costs too."""
        wanted, made = case.calls or (), reply.calls if isinstance(reply, AppReply) else ()
        best = [0] * (len(made) + 1)
        for one in wanted:
            above = [*best]
            for n, call in enumerate(made):
                best[n + 1] = max(best[n], above[n + 1], above[n] + _fits(one, call))
        mistake = "needless tool call" if best[-1] == len(wanted) else "wrong or missing tool call"
        told = (said({"tool_calls": calls}).replace("(null)", "") or "no call" for calls in (wanted, made))
        feedback = "Expected: {}\nIt made: {}".format(*told)
        return Mark(best[-1] / longer if (longer := max(len(wanted), len(made))) else 1, mistake, feedback)
