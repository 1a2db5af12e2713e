"""The benchmark tools whose output is read as a suite. Each has a reader of its text and one of its JSON.

A reader yields the tool's rows. One of JSON may simply fail on another tool's document.
"""

import re
from collections.abc import Callable, Iterator
from statistics import median
from typing import Any, NamedTuple


class Row(NamedTuple):
    name: str
    value: float | str  # with any thousands separators
    unit: str
    group: str = ""  # such as its package, which tells benchmarks of one name apart


Rows = Iterator[Row]
_NUMBER = r"\d[\d,]*(?:\.\d+)?(?:[eE][-+]?\d+)?"
_AMOUNT = rf"(?P<value>{_NUMBER}) (?P<unit>[^\s\d]\S*)"


def _matching(pattern: str) -> Callable[[str], Rows]:
    def rows(text: str) -> Rows:
        return (Row(row["name"] or "", row["value"], row["unit"]) for row in re.finditer(pattern, text, re.M))

    return rows


def _go(text: str) -> Rows:
    """A benchmark that prints has its name on one line, and its result on a later one."""
    rows, package, name = [], "", ""
    for line in text.split("\n"):
        package = line.removeprefix("pkg: ") if line.startswith("pkg: ") else package
        if named := re.match(r"Benchmark(?![a-z])\S*", line):
            name, line = named[0], line[named.end() :]
        if name and (found := re.match(rf"(?:\s+\d+|\d{{8,}})\s+{_AMOUNT}", line)) and "/" in found["unit"]:
            rows.append(Row(name, found["value"], found["unit"], package))
    processors, *others = {row.name.rpartition("-")[2] for row in rows} or {""}
    suffix = f"-{processors}" if processors.isdigit() and not others else ""
    return (row._replace(name=row.name.removesuffix(suffix)) for row in rows)


def _pytest(text: str) -> Rows:
    for unit, heading, body in re.findall(
        r"^Name \(time in (\w+)\) +(.*)\n-+\n((?:[^-\n].*\n)+)-", text, re.M
    ):
        columns = re.split(" {2,}", heading)
        best = [columns.index(name) for name in ("Median", "Mean", "Min") if name in columns]
        for line in re.sub(r"(?<=\d) \((>?[\d.]+|inf)\)(?= |\n)", "", body).splitlines():
            name, *cells = line.rsplit(None, len(columns))
            if best and len(cells) == len(columns) and not re.search(r" \(\d{4}\S*\)$", name):  # a saved run
                yield Row(name.removesuffix(" (NOW)"), cells[best[0]], unit)


def _pytest_json(report: Any) -> Rows:
    for each in report["benchmarks"]:
        yield Row(each["name"], each["stats"]["median"], "s", each["fullname"].partition("::")[0])


def _pyperf_json(report: Any) -> Rows:
    for each in report["benchmarks"]:
        about = report.get("metadata", {}) | each.get("metadata", {})
        values = [value for run in each["runs"] for value in run.get("values", [])]
        yield Row(about["name"], median(values), {"byte": "B", "integer": ""}.get(about.get("unit"), "s"))


def _cargo_json(message: Any) -> Rows:
    """From cargo-criterion, or from libtest."""
    if message.get("reason") == "benchmark-complete":
        yield Row(message["id"], message["typical"]["estimate"], message["typical"]["unit"])
    elif message["type"] == "bench":
        yield Row(message["name"], message["median"], "ns/iter")


def _cargo(text: str) -> Rows:
    yield from _matching(rf"^test (?P<name>.*?\S) ++\.\.\. bench: +{_AMOUNT}")(text)
    yield from _matching(rf"^(?P<name>\S.*?)(?<! )\s++time: +\[{_NUMBER} \w+ {_AMOUNT} ")(text)


def _hyperfine_json(report: Any) -> Rows:
    return (Row(each["command"], each["median"], "s") for each in report["results"])


def _medians(rows: list[Row]) -> Rows:
    """Google Benchmark follows the repetitions of a benchmark with their statistics."""
    names = {row.name for row in rows}
    for row in rows:
        stem, _, statistic = row.name.rpartition("_")
        if {f"{stem}_median", f"{stem}_stddev"} <= names:
            yield from [row._replace(name=stem)] if statistic == "median" else []
        elif f"{row.name}_stddev" not in names:
            yield row


def _google(text: str) -> Rows:
    row = rf"^(?P<name>\S.*?)(?<! ) ++(?P<value>{_NUMBER}) (?P<unit>[num]?s) +{_NUMBER} [num]?s +\d"
    return _medians([*_matching(row)(text)] if re.search(r"^Benchmark +Time +CPU ", text, re.M) else [])


def _google_json(report: Any) -> Rows:
    ran = (each for each in report["benchmarks"] if not (each.get("error_occurred") or each.get("skipped")))
    return _medians([Row(e["name"], e["real_time"], e["time_unit"]) for e in ran if "real_time" in e])


def _jmh(text: str) -> Rows:
    """A name with a colon is a profiler's figure. A comma is the locale's decimal point."""
    row = r"^([^\s:]+(?: ++\S+)*?) ++(thrpt|avgt|sample|ss) ++(?:\d+ ++)?(\d+[.,]\d+) .*?(\S+/\S+)$"
    tables = re.split(r"(?m)^Benchmark .* Mode +(?:Cnt|Samples) +Score .*", text)[1:]
    for name, mode, score, unit in re.findall(row, "".join(tables), re.M):
        yield Row(
            " ".join(word for word in name.split() if word != "N/A"), score.replace(",", "."), unit, mode
        )


def _jmh_json(report: Any) -> Rows:
    for each in report:
        name, found = " ".join([each["benchmark"], *each.get("params", {}).values()]), each["primaryMetric"]
        yield Row(name, found["score"], found["scoreUnit"], each["mode"])


def _vitest(text: str) -> Rows:
    """It prints some tables twice."""
    rows: dict[Row, None] = {}
    for group, body in re.findall(r"^ *\S (\S.*?)(?: \d+m?s)?\n +name +hz .*\n((?: +· .*\n)+)", text, re.M):
        for name, rate in re.findall(rf"· (.*?\S) ++({_NUMBER})(?: ++{_NUMBER}){{7}} ++±", body):
            rows[Row(name, rate, "ops/s", group)] = None
    return iter(rows)


def _vitest_json(report: Any) -> Rows:
    for group in (group for file in report["files"] for group in file["groups"]):
        yield from (Row(each["name"], each["hz"], "ops/s", group["fullName"]) for each in group["benchmarks"])


def _list_json(report: Any) -> Rows:
    return (Row(each["name"], each["value"], each["unit"]) for each in report)


class Tool(NamedTuple):
    text: Callable[[str], Rows] = lambda text: iter(())
    json: Callable[[Any], Rows] = lambda document: iter(())


GO, PYTEST, GOOGLE, LIST = "go test", "pytest-benchmark", "Google Benchmark", "a JSON list"
TOOLS = {
    GO: Tool(_go),  # its JSON only wraps its text
    PYTEST: Tool(_pytest, _pytest_json),
    "pyperf": Tool(
        _matching(rf"^(?:(?P<name>.+?)(?:: |(?<=###)\n))?(?:Mean \+- std dev|Median \+- MAD): {_AMOUNT} \+-"),
        _pyperf_json,
    ),
    "cargo bench": Tool(_cargo, _cargo_json),
    "hyperfine": Tool(
        _matching(rf"^Benchmark #?\d+: (?P<name>.*)\n +Time \(.*?\): +{_AMOUNT}"), _hyperfine_json
    ),
    GOOGLE: Tool(_google, _google_json),
    "JMH": Tool(_jmh, _jmh_json),
    "vitest": Tool(_vitest, _vitest_json),
    LIST: Tool(json=_list_json),
}
