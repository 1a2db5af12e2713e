"""A run's progress, on standard error: a live line at a terminal, and plain lines elsewhere."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from hillgraph.cli import printing
from hillgraph.runtime.text.formatting import number

_FORECASTS = ("noise", "projection")  # the checks that are shown even when they pass
_STYLES = {"accepted": "green", "tampered": "red", "crashed": "yellow", "timeout": "yellow"}


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(max(round(seconds), 0), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


class View:
    def __init__(self, *, show_checks: bool = True, quiet: bool = False) -> None:
        # A notebook gets plain lines. It claims to be a terminal, but cannot move a cursor.
        self._console = Console(
            stderr=True, highlight=False, soft_wrap=True, force_jupyter=False, quiet=quiet
        )
        is_terminal = self._console.is_terminal and sys.stderr.isatty()
        self._is_live = is_terminal and not logging.getLogger("hillgraph").level  # not with -v
        self._show_checks = show_checks
        self._spinner = Spinner("dots")
        self._step: dict[str, Any] = {}
        self._stepped_at = 0.0
        self._lanes: dict[int, tuple[str, float]] = {}  # what each does, and since when
        self._confirming = False
        self._first: tuple[float, int] | None = None  # this process's first attempt: when, and which
        self._live = Live(
            console=self._console,
            get_renderable=self._lines,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
        )

    def _lines(self) -> Group:
        now = time.monotonic()
        lanes = (
            f"  lane {n + 1}: {what} · {_clock(now - since)}"
            for n, (what, since) in sorted(self._lanes.items())
        )
        return Group(self._line(), *(Text(lane, "dim") for lane in lanes))

    def _line(self) -> Spinner:
        step, parts = self._step, ["preflight"]
        if step:
            waited = time.monotonic() - self._stepped_at
            cost = f", ${step['dollars']:.2f}" if step["dollars"] else ""
            parts = [
                f"attempt {step['iteration']}/{step['max_iterations']}",
                step["step"],
                f"best {number(step['best'])}",
                f"{step['calls']:,} calls, {step['tokens']:,} tokens{cost}",
                _clock(step["seconds"] + waited),
            ]
            left = [] if step["seconds_left"] is None else [step["seconds_left"]]
            if self._first and (done := step["iteration"] - self._first[1]):
                each = (step["seconds"] - self._first[0]) / done
                left.append(each * (step["max_iterations"] - step["iteration"] + 1))
            if left:
                parts.append(f"about {_clock(min(left) - waited)} left")
        self._spinner.update(text=Text(" · ".join(parts)))
        return self._spinner

    def say(self, text: str, style: str = "") -> None:
        self._console.print(Text(printing.plain(text), style))

    def on_event(self, event: dict[str, Any]) -> None:
        match event.get("event"):
            case "step":
                self._on_step(event)
            case "baseline" if self._show_checks:
                checks = (check for check in event["checks"] if check["name"] != "sandbox")
                self.say(
                    printing.check_lines(c for c in checks if not c["passed"] or c["name"] in _FORECASTS)
                )
                self.say(f"Baseline: {number(event['value'])}")
            case "attempt":
                self.say(printing.attempt_line(event), _STYLES.get(event["status"], ""))
            case "notice" if self._show_checks:
                self.say(event["text"], "yellow")

    def _on_step(self, event: dict[str, Any]) -> None:
        step, iteration = event["step"], event["iteration"]
        if not self._step and self._show_checks:
            self.say(f"Run {event['run']}")
        if step == "explorer" and not self._first:
            self._first = event["seconds"], iteration
        if step == "worker" and self._step.get("step") == "confirm" and not self._confirming:
            self._confirming = True
            self.say("Making the final check")
        if (lane := event["lane"]) is not None:
            what = "idle" if step == "claim" else f"attempt {iteration}, {step}"
            self._lanes = self._lanes | {lane: (what, time.monotonic())}  # a copy: another thread draws it
            event = event | {"step": "lanes", "iteration": max(iteration, self._step["iteration"])}
        elif step != "lane":
            self._lanes = {}
        self._step, self._stepped_at = event, time.monotonic()

    @contextmanager
    def showing(self, shown: bool = True) -> Iterator[None]:
        """Show the live line within this block; or, within such a block, hide it for a question."""
        enter, leave = (self._live.start, self._live.stop) if shown else (self._live.stop, self._live.start)
        if self._is_live:
            enter()
        try:
            yield
        finally:
            if self._is_live:
                leave()
