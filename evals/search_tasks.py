"""The tasks of the search benchmark. Seeds from 100 up are for tuning, and draw on other labels."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

TUNING_SEEDS_FROM = 100
LABELS = 7
PER_SET = 5 * LABELS
HELD_OUT = 30 * LABELS

Row = dict[str, str]  # `input` and `expected`


@dataclass(frozen=True)
class Task:
    instruction: str
    train: list[Row]  # in rounds of one case a label
    val: list[Row]
    holdout: list[Row]
    max_tokens: int


def clinc(data: Path, seed: int) -> Task:
    """Seven intents. A third of the 150 is set aside for tuning."""
    rng, sets = random.Random(seed), json.loads(data.read_text(encoding="utf-8"))
    names = sorted({label for _, label in sets["train"]})
    pool = [name for n, name in enumerate(names) if (n % 3 == 0) == (seed >= TUNING_SEEDS_FROM)]
    labels = rng.sample(pool, LABELS)

    def rows(part: str, count: int) -> list[Row]:
        texts = {name: [text for text, label in sets[part] if label == name] for name in labels}
        drawn = {name: rng.sample(texts[name], count // LABELS) for name in labels}
        rounds = ((n, name) for n in range(count // LABELS) for name in rng.sample(labels, LABELS))
        return [{"input": drawn[name][n], "expected": name} for n, name in rounds]

    instruction = f"Classify the request as one of: {', '.join(sorted(labels))}. Reply with the label only."
    train, val = rows("train", PER_SET), rows("val", PER_SET)
    seen = {row["input"].casefold().rstrip(".?! ") for row in train + val}
    unseen = [row for row in rows("test", HELD_OUT) if row["input"].casefold().rstrip(".?! ") not in seen]
    return Task(instruction, train, val, unseen, 10)


_CITIES = (
    "Oslo Lima Cairo Dublin Madrid Vienna Boston Denver Lisbon Prague Sydney Toronto Berlin Athens Seoul "
    "Rome Chicago Geneva Munich Dallas Warsaw Tokyo Paris Miami"
)
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_TRIPS = (
    "I need to get from {start} to {end} on {day}.",
    "Book me a seat to {end} from {start} for {day}.",
    "On {day} I leave {start} for {end}.",
    "Any trains to {end} on {day}? I am in {start}.",
    "I live in {start} and have to be in {end} by {day}.",
    "Not {other}, make it {day}: {start} to {end}.",
    "{start} to {end} by way of {via}, {day} please.",
    "I am busy on {other}, so fly me to {end} on {day}.",
    "Forget {via}, we are going to {end} on {day}.",
    "Move my {other} flight to {end} to {day}.",
    "My sister in {end} expects me on {day}. I start in {start}.",
    "Get me out of {start} on {day}, heading for {end}.",
    "{day} suits me better than {other} for the trip to {end}.",
    "One ticket to {end}, not {via}, for {day}.",
)


def trips(seed: int) -> Task:
    """Extraction, from generated sentences that also name other cities and days."""
    rng = random.Random(seed)
    cases: dict[str, str] = {}
    while len(cases) < 2 * PER_SET + HELD_OUT:
        (start, end, via), (day, other) = rng.sample(_CITIES.split(), 3), rng.sample(_DAYS.split(), 2)
        cases[rng.choice(_TRIPS).format(start=start, end=end, via=via, day=day, other=other)] = (
            f"{end}, {day}"
        )
    rows = [{"input": text, "expected": answer} for text, answer in cases.items()]
    instruction = "Extract the destination and the day of travel. Reply only in the form: City, Weekday"
    return Task(instruction, rows[:PER_SET], rows[PER_SET : 2 * PER_SET], rows[2 * PER_SET :], 6)
