import itertools
import threading
from types import SimpleNamespace

import pytest
import tenacity

from hillgraph.runtime import disk
from hillgraph.runtime.errors import CallFailed, Halt, Interrupted, Outage, Unanswered
from hillgraph.runtime.journal import records
from hillgraph.runtime.journal.budget import Meter
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.values import Stop, Usage
from hillgraph.runtime.settings import Budget

CALL = Usage(calls=1)


class Run:
    """A journal in memory, and a stop signal on which waiting only moves the journal's clock."""

    def __init__(self, path):
        self.path, self.history, self.elapsed = path / "journal.jsonl", History(), 0
        self.is_stopped, self.told, self.waits, self.meanwhile = False, [], [], lambda: None

    def append(self, record):
        self.history = self.history.apply(record)

    def is_set(self):
        return self.is_stopped

    def wait(self, seconds):
        assert len(self.waits) < 99
        self.waits.append(seconds)
        self.elapsed += seconds
        self.meanwhile()

    def meter(self, **caps):
        return Meter(Budget(**caps), self, self.told.append, self)


@pytest.fixture
def run(tmp_path_factory, monkeypatch):
    run = Run(tmp_path_factory.getbasetemp())
    monkeypatch.setattr(tenacity, "time", SimpleNamespace(monotonic=lambda: run.elapsed))
    return run


def cost(dollars=0, tokens=0):
    return Usage(calls=1, dollars=dollars, input_tokens=tokens)


def pay(meter, usage, role="mutator"):
    with meter.call(role, CALL) as spend:
        spend(usage)


def lose(meter, error=Unanswered):
    with pytest.raises(error), meter.call("mutator", CALL):
        raise error()


def refusal(action, *args):
    with pytest.raises(Halt) as halt:
        action(*args)
    assert halt.value.reason == "budget"
    return halt.value.detail


def test_without_a_cap_nothing_is_refused(run):
    meter = run.meter()
    pay(meter, cost(1e6, 10**9))
    assert (meter.is_capped, meter.left(), meter.seconds_left, meter.dollars_for_turn()) == (
        False,
        {},
        None,
        None,
    )
    assert meter.has_room("worker", 99, CALL) and run.meter(calls=1).is_capped


@pytest.mark.parametrize("cap", [{"calls": 3}, {"tokens": 300}, {"dollars": 0.3}, {"tokens": 399}])
def test_a_call_starts_only_if_the_dearest_so_far_would_fit(run, cap):
    meter = run.meter(**cap)
    for _ in range(3):
        pay(meter, cost(0.1, 100))
    [(name, amount)] = cap.items()
    assert refusal(pay, meter, cost()) == f"budget.{name} ({amount}) is spent"
    assert run.history.spent.calls == 3


def test_only_rounding_may_pass_a_cap(run):
    run.meter(dollars=2).afford(cost(2 * (1 + 0.9e-9)))
    refusal(run.meter(dollars=2).afford, cost(2 * (1 + 1.1e-9)))


def test_calls_in_flight_count_against_the_cap(run):
    meter = run.meter(dollars=3.5)
    pay(meter, cost(1))
    with meter.call("mutator", CALL), meter.call("mutator", CALL):
        refusal(pay, meter, cost(1))
    assert run.history.spent == cost(1) and not run.history.reserved and not run.waits


def test_a_charge_that_had_no_reservation_releases_none(run):
    with run.meter().call("mutator", CALL):
        run.append(records.Spent(role="worker", usage=CALL))
        assert run.history.reserved


def test_the_final_checks_share_is_held_back_from_the_search(run):
    meter = run.meter(seconds=100, calls=10, tokens=1000, dollars=5)
    assert meter.left() == {"seconds": 100, "calls": 10, "tokens": 1000, "dollars": 5}
    pay(meter, cost(1, 100))
    meter.reserve(30, Usage(calls=2, input_tokens=2000, dollars=1))
    run.elapsed = 69.5
    assert meter.left() == {"seconds": 0.5, "calls": 7, "tokens": 0, "dollars": 3}
    assert "budget.tokens" in refusal(meter.afford, Usage())
    meter.check()
    run.elapsed = 70
    assert (meter.seconds_left, refusal(meter.check)) == (30, "budget.seconds (100) is spent")


def test_a_lane_may_spend_its_share_or_what_a_turn_has_cost(run):
    meter = run.meter(dollars=10)
    pay(meter, cost(2))
    shares = [meter.dollars_for_turn()]
    for meter.lanes in (2, 8):
        shares.append(meter.dollars_for_turn())
    assert shares == [8, 4, 2]


def test_room_for_several_calls_needs_one_of_known_cost(run):
    meter = run.meter(dollars=10)
    assert not meter.has_room("mutator", 1, Usage()) and not run.meter(tokens=9).has_room(
        "mutator", 1, Usage()
    )
    pay(meter, cost(1))
    assert [meter.has_room("mutator", times, cost(2)) for times in (3, 4)] == [True, False]
    assert [run.meter(calls=3).has_room("worker", times, Usage()) for times in (2, 3)] == [True, False]


def test_a_roles_first_call_runs_alone(run):
    meter = run.meter(dollars=10)
    with meter.call("worker", CALL), meter.call("mutator", CALL) as spend:
        assert not run.waits, "another role's call does not hold it up"
        run.meanwhile = lambda: spend(cost(1))
        pay(meter, cost(1))
    assert len(run.waits) == 1 and 0 < run.waits[0] < 1 and run.history.spent.dollars == 2


@pytest.mark.parametrize("error", [Unanswered, Interrupted, KeyboardInterrupt])
def test_a_lost_call_counts_as_the_dearest_so_far(run, error):
    meter = run.meter()
    for dollars in (3, 1):
        pay(meter, cost(dollars))
    lose(meter, error)
    assert run.history.spent == Usage(calls=3, dollars=7)


@pytest.mark.parametrize("error", [Outage, CallFailed])
def test_a_call_that_the_provider_refused_is_free(run, error):
    lose(run.meter(), error)
    assert run.history.spent == Usage() and not run.history.reserved


@pytest.mark.parametrize(("reported", "charged"), [(1, 3), (5, 5)])
def test_a_call_that_was_cut_short_counts_as_no_less_than_the_dearest(run, reported, charged):
    meter = run.meter()
    pay(meter, cost(3))
    with meter.call("mutator", CALL) as spend:
        spend(cost(reported), is_partial=True)
    pay(meter, cost(1))
    assert run.history.spent.dollars == 3 + charged + 1


def test_a_call_in_flight_at_a_kill_is_charged_on_resume(run):
    run.append(records.Reserved(call=1, role="mutator", usage=cost(2)))
    run.meter()
    assert run.history.spent == cost(2) and not run.history.reserved


@pytest.mark.parametrize("cap", ["dollars", "tokens"])
def test_a_second_call_of_unknown_cost_ends_a_capped_search_until_it_is_extended(run, cap):
    meter = run.meter(**{cap: 100})
    for _ in range(2):
        lose(meter)
        lose(meter)
        assert f"so budget.{cap} (100) may be spent" in refusal(pay, meter, cost())
        run.append(records.Stopped(stop=Stop(reason="budget")))
        run.append(records.Extended(max_iterations=9))


def test_calls_with_no_price_matter_only_under_a_cap_on_dollars(run):
    for meter in (run.meter(), run.meter(tokens=100)):
        for _ in range(3):
            pay(meter, Usage(calls=1, input_tokens=1, unpriced_calls=1))
    assert "6 calls" in refusal(pay, run.meter(dollars=1), cost())


def test_a_stop_or_a_full_disk_ends_the_run(run, monkeypatch):
    monkeypatch.setattr(disk, "MIN_FREE_BYTES", float("inf"))
    with pytest.raises(disk.DiskFull):
        run.meter().check()
    run.is_stopped = True
    with pytest.raises(Interrupted):
        run.meter().check()


def test_a_deadline_does_not_wait_for_a_call(run):
    meter, answered = run.meter(seconds=1), threading.Event()
    assert meter.watching(lambda: "answer") == "answer"
    run.elapsed = 1
    refusal(meter.watching, lambda: answered.wait(1))
    answered.set()


def outages(run, count, seconds=0):
    asked = itertools.count()

    def ask():
        run.elapsed += seconds
        if next(asked) < count:
            raise Outage("429")
        return "answer"

    return ask


def test_an_outage_is_waited_out_with_backoff(run):
    assert run.meter().waiting_out_outages(outages(run, 10)) == "answer"
    backoff = [0.5, 1, 2, 4, 8, 16, 32, 64, 120, 120]
    assert all(least <= wait <= least + 0.2 for wait, least in zip(run.waits, backoff, strict=True))
    assert len(run.told) == 7 and run.told[0] == "Waiting 4 s for the provider: 429"


@pytest.mark.parametrize("seconds", [0.25, 60])
def test_a_long_outage_pauses_the_run(run, seconds):
    with pytest.raises(Halt, match="The provider is unavailable: 429") as halt:
        run.meter(outage_seconds=seconds).waiting_out_outages(outages(run, 99))
    assert (halt.value.reason, run.elapsed) == ("paused", pytest.approx(seconds))
    assert all(run.waits)


def test_a_call_that_hung_for_the_whole_wait_gets_one_retry(run):
    meter = run.meter(outage_seconds=60)
    assert meter.waiting_out_outages(outages(run, 1, seconds=99)) == "answer" and run.waits == [0]
    with pytest.raises(Halt):
        meter.waiting_out_outages(outages(run, 2, seconds=99))


def test_a_wait_ends_when_the_searchs_time_does(run):
    meter = run.meter(seconds=100)
    meter.reserve(30, Usage())
    meter.sleep(5)
    refusal(meter.sleep, 500)
    assert run.waits == [5, 65]


def test_runs_of_the_metric_are_charged_first_and_never_pass_the_cap(run):
    meter = run.meter(measurements=5)
    assert meter.is_capped and meter.left() == {"measurements": 5}
    meter.reserve(0, Usage(), 3)
    meter.afford_measurements(2)
    meter.charge_measurement()
    meter.charge_measurement()
    with pytest.raises(Halt, match=r"budget.measurements \(5\) is spent"):
        meter.charge_measurement()
    resumed = run.meter(measurements=5)
    assert resumed.left() == {"measurements": 3}
    with pytest.raises(Halt):
        resumed.afford_measurements(4)
    run.meter().charge_measurement()
    assert run.history.measured == 3


def test_a_challengers_first_call_is_taken_to_cost_what_a_mutators_does(run):
    meter = run.meter()
    run.append(records.Spent(role="mutator", usage=cost(3)))
    assert [meter.likely(role).dollars for role in ("challenger", "reviewer")] == [3, 0]
    run.append(records.Spent(role="challenger", usage=cost(1)))
    assert meter.likely("challenger").dollars == 1
