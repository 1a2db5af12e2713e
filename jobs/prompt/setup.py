"""What is fixed for a whole prompt run: the cases, the rubric, the kind of search and of sampling."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from posixpath import normpath
from statistics import fmean

from hillgraph.cases.comparing.contest import Contest
from hillgraph.cases.comparing.sampling import Sampling, is_tight
from hillgraph.cases.comparing.trial import Trial
from hillgraph.cases.comparing.vetoes import Vetoes
from hillgraph.cases.pasting import pasted
from hillgraph.cases.results import Results
from hillgraph.cases.rubric import FORMAT_VALID, Rubric
from hillgraph.cases.scorers.settings import with_model_noted
from hillgraph.formats.cases.promptfoo_listing import Listing
from hillgraph.formats.prompts.agent_file import sidecar_of
from hillgraph.formats.prompts.candidate import Candidate
from hillgraph.formats.prompts.keyed_string import JsonString, YamlString, excerpt
from hillgraph.formats.prompts.locating import load_candidate, together
from hillgraph.formats.prompts.python_string import PythonString
from hillgraph.jobs.prompt import operators, saving
from hillgraph.jobs.prompt.corpus import load_corpus
from hillgraph.jobs.prompt.stored import Aim
from hillgraph.jobs.prompt.worker import Worker
from hillgraph.jobs.protocol import Attempt, Chat, InputError, JobContext, Rules, Scorecard, Tree
from hillgraph.runtime.apps.promptfoo import PROMPTFOO
from hillgraph.runtime.execution.preparing import DEPENDENCY_FILES
from hillgraph.runtime.text.globs import literal, matches, matching

GROWTH = 4000  # characters that even a short prompt may gain


class Setup:
    def __init__(self, context: JobContext) -> None:
        config, settings = context.config, context.config.prompt
        if settings is None:
            raise InputError("A prompt job needs a `prompt` section, with a `candidate` and a `corpus`.")
        self.context, self.config, self.settings = context, config, settings
        self.first = self.candidate(context.base)
        self.max_chars = settings.max_chars or self.first.length + max(self.first.length, GROWTH)
        self.needs_link = settings.require_evidence_link and config.explore.enabled

        is_flat, variables = context.journal_format == 1, self.first.variables
        self.listing = self._listing() if settings.app == PROMPTFOO else None
        self.corpus = load_corpus(settings, config.seed, context.pinned, variables, is_flat, self.listing)
        self._pasted = lru_cache(8)(partial(pasted, self.corpus.tuning))
        dimensions = [with_model_noted(one, self._shown) for one in settings.dimensions]
        checks = [with_model_noted(one, self._shown) for one in settings.hard_checks]
        self.rubric = Rubric(self.corpus, dimensions, checks, settings.output_schema)
        self.is_judged = any(map(self.rubric.judge_calls, self.corpus.scored))
        self.vetoes = self._vetoes()

        mutator = context.models.actor("mutator")
        needs_menu = config.origin.tool == "hacker" or bool(mutator and mutator.is_local)
        self.menu = operators.menu(settings.operators or ([] if needs_menu else [operators.REWRITE]))
        self.is_free = self.menu == [operators.REWRITE]

        rounds = self._rounds_to_see_noise()
        self.may_vary = rounds > 1 and config.noise != "none"
        self.sampling = self._sampling()  # None where the budget pays for every case
        self.baseline_rounds = 1 if self.sampling else rounds
        self.final = self.sampling.final if self.sampling else self.corpus.holdout

    def _listing(self) -> Listing:
        settings, context = self.settings, self.context
        if isinstance(settings.holdout, str) or settings.examples or self.config.search.cluster:
            keys = "`prompt.examples`, `search.cluster` and a file as `prompt.holdout`"
            raise InputError(f"promptfoo runs its own tests, on this machine, so {keys} cannot be used.")
        if not (context.listed and context.base.exists(normpath(settings.corpus))):
            raise InputError(f"{settings.corpus} is not committed. promptfoo runs on the committed files.")
        return Listing.model_validate_json(context.listed(settings.corpus))

    def candidate(self, tree: Tree) -> Candidate:
        def read(path: str) -> str | None:
            return tree.text(path) if tree.exists(path) else None

        target, profile = self.settings.target, self.settings.profile
        named = together([load_candidate(name, read, target, profile) for name in self.settings.candidates])
        if not (own := [part for part in named.members if not self._is_scorers_too(part)]):
            advice = "If an edit there cannot change a score, name it in `prompt.candidate`."
            raise InputError(f"A scorer's file uses {named.name} too. {advice}")
        return together(own)

    def _is_scorers_too(self, part: Candidate) -> bool:
        """A constant that is joined into a prompt, and that a scorer names: an edit could move the goal."""
        if not isinstance(part, PythonString) or part.is_whole:
            return False
        key, base, settings = part.key.partition("[")[0], self.context.base, self.settings
        paths = (path for one in (*settings.dimensions, *settings.hard_checks) for path in one.files)
        words = re.findall(r"\w+", " ".join(base.text(path) for path in paths if base.exists(path)))
        return key.split(".")[-1] in words and not any(
            name.endswith(f":{key}") for name in settings.candidates
        )

    def _shown(self, path: str) -> str:
        is_there = self.context.base.exists(path) and not matches(self.config.harness.hidden, path)
        return self.context.base.text(path) if is_there else ""

    def candidate_at(self, commit: str) -> Candidate:
        return self.candidate(self.context.base.store.tree(commit))

    def worker(self, candidate: Candidate) -> Worker:
        actor, folder = self.context.models.actor("worker"), self.config.origin.workdir or ""
        return Worker(candidate, self.settings, self.rubric.schema, actor, folder)

    def rules(self) -> Rules:
        """Only the prompts' files may change, and the cases' files are hidden."""
        harness, paths = self.config.harness, dict.fromkeys(prompt.path for prompt in self.first.members)
        scope = [literal(path) for own in paths for path in (own, sidecar_of(own)) if path]
        places = [(self.context.repo / name).resolve() for name in self.corpus.files]
        root = self.context.repo.resolve()
        inside = [literal(path.relative_to(root).as_posix()) for path in places if path.is_relative_to(root)]
        hidden = [*harness.hidden, *inside, *map(str, places)]
        keyed = [one for one in self.first.members if isinstance(one, YamlString | JsonString)]
        holding_cases = [] if self.settings.app else inside  # an app could not read its prompt from there
        if self.listing:  # its tests may come from any file, by way of a script
            holding_cases = [literal(config := normpath(self.settings.corpus))]
            shown = [*DEPENDENCY_FILES, *(literal(path) for path in paths if path != config)]
            hidden = ["**", *(f"!{glob}" for glob in shown), *harness.hidden]
        excerpted = {
            path: partial(excerpt, [one for one in keyed if one.path == path])
            for path in matching(holding_cases, [one.path for one in keyed])
        }
        return Rules(scope, harness.sealed, harness.frozen, hidden, excerpted=excerpted)

    def newly_pasted(self, wording: str) -> set[str]:
        return self._pasted(wording) - self._pasted(self.first.wording)

    def may_tie(self, attempt: Attempt) -> bool:
        """Whether the change may be kept at the same score, for being shorter or cheaper."""
        if Aim.of(attempt).untried or saving.economises(attempt):
            return True
        if not (self.settings.minimize and attempt.change):
            return False
        old, new = map(self.candidate_at, (attempt.change.parent, attempt.change.commit))
        return new.length < old.length or new.model != old.model

    def trial(
        self, attempt: Attempt, befores: Sequence[Scorecard], afters: Sequence[Scorecard], known: Results
    ) -> Trial:
        assert self.sampling
        old, new = ([*map(Results.of, side)] for side in (befores, afters))
        rules = self.may_vary, self.may_tie(attempt), self.vetoes.exist
        kind = Contest if Aim.of(attempt).is_contested and not rules[1] else Trial
        return kind(self.rubric, self.sampling, known, old, new, Aim.of(attempt), *rules)

    def _vetoes(self) -> Vetoes:
        settings, rubric = self.settings, self.rubric
        checks = [FORMAT_VALID] * (rubric.schema is not None) + [check.name for check in rubric.hard_checks]
        floors = {d.name: d.floor for d in rubric.dimensions if d.floor is not None}
        return Vetoes(
            checks if settings.require_hard_checks else [],
            floors if settings.require_floors else {},
            1.5 if settings.max_case_drop is None and self.corpus.is_hacker else settings.max_case_drop,
        )

    def _rounds_to_see_noise(self) -> int:
        """The local server is exact at temperature 0. Elsewhere, many cases show noise in one repeat."""
        if isinstance(unit := self.worker(self.first).unit(self.corpus.tuning[0]), Chat):
            actor = unit.actor or self.context.models.actor("worker")
            if unit.temperature:
                return 3
            has_scripts = any(scorer.is_own for scorer in self.rubric.scorers)
            if actor and actor.is_local and not (self.is_judged or has_scripts):
                return 1
        return 2 if len(self.corpus.tuning) >= 50 else 3

    def _sampling(self) -> Sampling | None:
        budget, tuning = self.config.budget, self.corpus.tuning
        # Before the baseline, an app is taken to call a model once for each prompt.
        workers: float = len(self.first.members) if self.settings.app else 1
        workers = fmean(test.calls for test in self.listing.tests) if self.listing else workers
        workers += sum(bool(scorer.calls_model) for scorer in self.rubric.scorers)
        calls = workers + fmean(map(self.rubric.judge_calls, tuning))
        if self.settings.screen and (self.may_vary or self.is_free) and is_tight(budget, len(tuning), calls):
            return Sampling(self.corpus, self.rubric.scale, budget.calls, calls, self.config.seed)
        return None
