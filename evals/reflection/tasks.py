"""Simulated tasks. Each has a worker that obeys its prompts, and a proposer that reads text and writes text.

A prompt is a heading and lines of `key => value`. The proposer finds the prompts and the failures in whatever
a framework shows it, and learns nothing from any other case.
"""

import random
import re
from dataclasses import dataclass
from functools import lru_cache

LABELS = [f"label_{letter}" for letter in "abcdefgh"]
HARMFUL = "style => loose"  # spoils three cases in ten
_PROMPT = re.compile(r"^(Sort by \w+\.)\n((?:\w+ => \w+(?:\n|$))*)", re.M)
_INPUT = re.compile(r"(ticket \d+ on [\w ]+\.)")


@lru_cache(maxsize=64)
def rules_in(text):
    found = _PROMPT.findall(text)
    return {heading: dict(line.split(" => ") for line in lines.splitlines()) for heading, lines in found}


def written(heading, rules):
    return "\n".join([heading, *(f"{key} => {value}" for key, value in rules.items())]) + "\n"


def failures_in(text):
    """Each input whose reply differs from the label that follows it, with the reply and that label."""
    parts = _INPUT.split(text)
    for given, rest in zip(parts[1::2], parts[2::2], strict=True):
        labels = re.findall(r"label_\w", rest)
        if labels[1:] and labels[0] != labels[1]:
            yield given, rest, labels[1]


def words_of(given):
    return given[:-1].split()[3:]


@dataclass(frozen=True)
class Skill:
    """How imperfect the proposer is."""

    most: int  # failures that one rewrite deals with
    right: float  # the chance that it draws the right lesson from one
    forgets: float  # the chance that it drops each line
    spoils: float  # the chance that it adds the harmful line


class Task:
    def __init__(self, seed, size, skill):
        self.seed, self.skill, self.coin = seed, skill, random.Random(f"task {seed}")
        self.words = [f"w{n}" for n in range(size)]
        self.weights = [1 / (n + 4) for n in range(size)]
        self.truth = {word: self.coin.choice(LABELS) for word in self.words}

    @lru_cache(maxsize=4)  # noqa: B019
    def cases(self, count, name="corpus"):
        """One label in 25 is wrong, so some failures can never be mended."""
        coin, rows = random.Random(f"{name} {self.seed}"), []
        for n in range(count):
            words = self.draw(coin)
            label = coin.choice(LABELS) if name == "corpus" and coin.random() < 0.04 else self.label(words)
            rows.append({"input": f"ticket {n} on {' '.join(words)}.", "expected": label})
        return rows

    def draw(self, coin):
        return coin.choices(self.words, self.weights)

    def label(self, words):
        return self.truth[words[0]]

    def reply(self, prompts, given):
        rules = rules_in(prompts)
        if any("style" in one for one in rules.values()) and int(given.split()[1]) % 10 < 3:
            return "label_z"
        return self.follow(rules, words_of(given))

    def worker(self, noise):
        """With the chance `noise`, a right answer turns wrong, or a wrong one right."""
        coin = random.Random(f"worker {self.seed}")

        def answer(prompts, given):
            reply, right = self.reply(prompts, given), self.label(words_of(given))
            if coin.random() >= noise:
                return reply
            return reply[:-7] + ("label_z" if reply.endswith(right) else right)

        return answer

    def true_score(self, prompts):
        """Without noise or wrong labels, on cases that no search has seen."""
        rows = self.cases(1000, "unseen")
        return sum(self.reply(prompts, row["input"]).endswith(row["expected"]) for row in rows) / len(rows)

    def proposer(self, is_idle=False):
        """From a brief to the new text of each prompt in it. An idle one adds a line that does nothing."""
        coin, skill = random.Random(f"proposer {self.seed}"), self.skill

        def propose(text):
            prompts = {heading: dict(rules) for heading, rules in rules_in(text).items()}
            if is_idle:
                next(iter(prompts.values()))[f"note{coin.randrange(10**6)}"] = "none"
                return [written(*prompt) for prompt in prompts.items()]
            for rules in prompts.values():
                for key in [*rules]:
                    if coin.random() < (0.3 if key == "style" else skill.forgets):
                        del rules[key]
            failures = list(failures_in(text))
            for given, rest, label in coin.sample(failures, min(skill.most, len(failures))):
                self.learn(prompts, words_of(given), rest, label, coin.random() < skill.right, coin)
            if coin.random() < skill.spoils:
                coin.choice([*prompts.values()]).update([HARMFUL.split(" => ")])
            return [written(*prompt) for prompt in prompts.items()]

        return propose


class Rules(Task):
    """Each keyword has a label, which can only be learned from a failure. A few keywords are common."""

    def start(self):
        return [written("Sort by word.", {word: self.truth[word] for word in self.words[::3]})]

    def follow(self, rules, words):
        return rules["Sort by word."].get(words[0], "label_z")

    def learn(self, prompts, words, rest, label, is_right, coin):
        prompts["Sort by word."][words[0]] = label if is_right else coin.choice(LABELS)


class Interference(Task):
    """A case has two keywords, and the rarer decides. The worker obeys the last line that applies."""

    def start(self):
        return [written("Sort by word.", {word: self.truth[word] for word in self.words[::2][::-1]})]

    def draw(self, coin):
        return coin.choices(self.words, self.weights, k=2)

    def label(self, words):
        return self.truth[max(words, key=self.words.index)]

    def follow(self, rules, words):
        lines = reversed(rules["Sort by word."].items())
        return next((label for word, label in lines if word in words), "label_z")

    def learn(self, prompts, words, rest, label, is_right, coin):
        """The line goes last, where it overrides the others."""
        word = (max if is_right else min)(words, key=self.words.index)
        prompts["Sort by word."].pop(word, None)
        prompts["Sort by word."][word] = label


class Pipeline(Task):
    """One prompt turns a keyword into a topic, and a second the topic into a label. The reply shows both."""

    def __init__(self, seed, size, skill):
        super().__init__(seed, size, skill)
        self.teams = {f"topic{n}": self.coin.choice(LABELS) for n in range(size // 3)}
        self.topics = {word: self.coin.choice([*self.teams]) for word in self.words}
        self.truth = {word: self.teams[topic] for word, topic in self.topics.items()}

    def start(self):
        first, second = dict([*self.topics.items()][::2]), dict([*self.teams.items()][::2])
        return [written("Sort by word.", first), written("Sort by topic.", second)]

    def follow(self, rules, words):
        topic = rules["Sort by word."].get(words[0], "topicless")
        return f"{topic} {rules['Sort by topic.'].get(topic, 'label_z')}"

    def learn(self, prompts, words, rest, label, is_right, coin):
        """A wrong lesson blames the second step for the first one's mistake, or guesses a topic."""
        said, topic = re.search(r"topic\w+|$", rest)[0], self.topics[words[0]]
        if said == topic or (not is_right and said in self.teams):
            prompts.get("Sort by topic.", {})[said] = label
        else:
            prompts.get("Sort by word.", {})[words[0]] = topic if is_right else coin.choice([*self.teams])


REPORTED = {
    "rules": lambda seed: Rules(seed, 60, Skill(10, 0.75, 0.01, 0.15)),
    "interference": lambda seed: Interference(seed, 24, Skill(3, 0.75, 0.01, 0.1)),
    "pipeline": lambda seed: Pipeline(seed, 45, Skill(5, 0.75, 0.02, 0.1)),
}
TUNING = {  # hillgraph's constants were set on these and the above, with seeds from 100
    "many rules": lambda seed: Rules(seed, 90, Skill(30, 0.65, 0.005, 0.1)),
    "one at a time": lambda seed: Rules(seed, 30, Skill(1, 0.8, 0.02, 0.25)),
    "interference": lambda seed: Interference(seed, 16, Skill(4, 0.7, 0.02, 0.15)),
    "pipeline": lambda seed: Pipeline(seed, 30, Skill(3, 0.65, 0.03, 0.15)),
}
