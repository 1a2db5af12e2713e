"""A benchmark suite as the metric. The baseline's output fixes its benchmarks, their units and directions."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from statistics import geometric_mean

from pydantic import BaseModel

from hillgraph.formats.benchmarks import number, suites
from hillgraph.formats.benchmarks.number import NoNumber
from hillgraph.formats.benchmarks.units_of_measure import factor
from hillgraph.jobs.config.metric import MetricSettings
from hillgraph.jobs.protocol import Output, mask
from hillgraph.runtime.text.formatting import count, listed


class Benchmark(BaseModel):
    key: str  # in what `suites.read` returns
    name: str  # as its tool knows it
    unit: str
    sign: int  # -1 where lower is better
    results: int  # how often it is printed


class Suite(BaseModel):
    tool: str
    sign: int
    benchmarks: dict[str, Benchmark]  # by the name that people and models see

    @property
    def unit(self) -> str:
        """The first benchmark's, if all can be put in it."""
        first, *rest = self.benchmarks.values()
        is_shared = first.sign == self.sign and all(factor(each.unit, first.unit) for each in rest)
        return first.unit if is_shared else ""

    def only(self, labels: Collection[str]) -> "Suite":
        return self.model_copy(update={"benchmarks": {label: self.benchmarks[label] for label in labels}})

    def values(self, output: str) -> dict[str, float]:
        """A benchmark that the baseline lacked is left out. One that is printed twice could be a forgery."""
        found, values = _results(output), {}
        for label, usual in self.benchmarks.items():
            printed = found[usual.key].values if usual.key in found else []
            if len(printed) != usual.results:
                times = f"{count(len(printed), 'result')}, where the baseline had {usual.results}"
                raise NoNumber(f"the benchmark `{label}` has {times}.")
            amounts = [number.converted(value, unit, usual.unit) for value, unit in printed]
            if not all(1e-100 < amount < 1e100 for amount in amounts):
                advice = "A geometric mean needs numbers above 0: choose others with `metric.name`."
                raise NoNumber(f"the benchmark `{label}` gave {min(amounts):g}. {advice}")
            values[label] = _mean(amounts)
        return values

    def score(self, values: Mapping[str, float]) -> float:
        """The geometric mean. A benchmark that is better the other way counts by its inverse."""
        unit, each = self.unit, self.benchmarks.items()
        return _mean([(values[n] * (factor(b.unit, unit) or 1)) ** (b.sign * self.sign) for n, b in each])


def _mean(values: list[float]) -> float:
    return float(f"{geometric_mean(values):.14g}")


def _results(output: str) -> dict[str, suites.Result]:
    return {mask(key): result for key, result in suites.read(output).items()}


def _is_one_number(text: str, metric: MetricSettings) -> bool:
    """Whether the config names one number, or the command ends with one that is not the tool's own."""
    with suppress(NoNumber):
        number.read(text, metric.name, metric.extract_pattern, None)
        rest, _, last = text.rstrip().rpartition("\n")
        return bool(metric.name) or (suites.read(rest) == suites.read(text) and "x faster than" not in last)
    return bool(metric.extract_pattern)


def found_in(output: Output, metric: MetricSettings, sign: int | None) -> Suite | None:
    """`sign` is the run's direction, if that is settled."""
    if not (results := _results(output.text)) or _is_one_number(output.text, metric):
        return None
    glob = re.sub(r"\[", "[[]", metric.name or "*")  # pytest's names have brackets
    chosen = {key: r for key, r in results.items() if fnmatchcase(key, glob) or fnmatchcase(r.name, glob)}
    if not (chosen or sign):  # a hold-out may have other names
        raise NoNumber(
            f"`metric.name` matches none of its benchmarks: {output.told(listed([*results], 12))}."
        )
    benchmarks = {}
    for place, (key, result) in enumerate((chosen or results).items(), 1):
        unit = result.values[0][1]
        benchmarks[f"benchmark {place}" if output.private else key] = Benchmark(
            key=key,
            name=mask(result.name),
            unit=mask(unit),
            sign=suites.sign(unit) or sign or metric.sign,
            results=len(result.values),
        )
    signs = {each.sign for each in benchmarks.values()}
    sign = sign or (
        metric.sign if "direction" in metric.model_fields_set and signs == {1, -1} else min(signs)
    )
    return Suite(tool=next(iter((chosen or results).values())).tool, sign=sign, benchmarks=benchmarks)
