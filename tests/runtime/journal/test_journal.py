import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hillgraph import InputError
from hillgraph.runtime.journal.log import Journal, read_history
from hillgraph.runtime.journal.records import Explored, Stopped, Warned
from hillgraph.runtime.journal.values import Stop
from hillgraph.runtime.report.summary import summarise


def notes(path, texts):
    journal = Journal(path)
    for text in texts:
        journal.append(Warned(text=text))
    journal.close()


@given(st.lists(st.text(), min_size=1, max_size=5), st.floats(0, 1))
def test_a_journal_cut_anywhere_keeps_its_whole_records_and_goes_on(tmp_path_factory, texts, share):
    path = tmp_path_factory.mktemp("run") / "journal.jsonl"
    notes(path, texts)
    kept = path.read_bytes()[: round(share * path.stat().st_size)]
    path.write_bytes(kept)
    notes(path, ["after"])
    assert read_history(path)[0].notices == (*texts[: kept.count(b"\n")], "after")


def test_damage_in_the_middle_and_a_newer_format_are_refused_untouched(tmp_path):
    notes(path := tmp_path / "journal.jsonl", "abc")
    whole = path.read_text()
    for old, new, message in (
        ('"b"}', "", "jsonl:2: .*damaged"),
        ('"format":3', '"format":4', "newer hillgraph"),
    ):
        path.write_text(whole.replace(old, new))
        with pytest.raises(InputError, match=message):
            Journal(path)
        assert path.read_text() == whole.replace(old, new)


@pytest.mark.parametrize(
    ("last", "problem"),
    [
        ('{"kind":"teleported","at":"","elapsed":1}', "its kind, 'teleported', is unknown"),
        ('{"kind":"notice","elapsed":1}', "notice.text: Field required"),
        ('{"kind":"explored","iteration":4,"cards":[]}', "attempt 4 is not under way"),
        ("[]", "valid dictionary"),
        ('{"kind":"not', "Invalid control character"),
    ],
)
def test_a_whole_last_record_that_is_not_valid_is_named_and_kept(tmp_path, last, problem):
    notes(path := tmp_path / "journal.jsonl", "a")
    path.write_text(whole := f"{path.read_text()}{last}\n")
    with pytest.raises(InputError, match=f"jsonl:2: .*{problem}"):
        Journal(path)
    assert path.read_text() == whole


def test_a_record_that_could_not_be_read_back_is_never_written(tmp_path):
    journal = Journal(path := tmp_path / "journal.jsonl")
    stop = Stop(reason="done")
    stop.blocked = "perhaps"
    for record in (Stopped(stop=stop), Explored(iteration=1, cards=[])):
        with pytest.raises(InputError, match=f"`{record.kind}` record is not valid"):
            journal.append(record)
    journal.close()
    assert path.read_bytes() == b""


def test_a_history_never_changes(tmp_path):
    journal = Journal(tmp_path / "journal.jsonl")
    before = journal.history
    journal.append(Warned(text="a"))
    journal.close()
    assert (before.notices, journal.history.notices) == ((), ("a",))
    for change in ("history.tip = 'x'", "history.notices.append('x')", "history.cards['x'] = None"):
        with pytest.raises((TypeError, AttributeError)):
            exec(change, {"history": journal.history})


def test_a_format_1_journal_opens_whole(tmp_path):
    """Never write this fixture again: it stands for the runs that users have kept."""
    path = Path(shutil.copy(Path(__file__).with_name("journal-format-1.jsonl"), tmp_path))
    history, size = read_history(path)
    summary = summarise(history, tmp_path, None, None)
    assert size == path.stat().st_size
    assert [attempt["status"] for attempt in summary["attempts"]] == ["accepted", "guard_failed", "discarded"]
    assert (summary["outcome"], summary["baseline"], summary["final"], summary["usage"]["calls"]) == (
        "confirmed",
        10,
        11,
        3,
    )
    assert history.answers[0].choice == "accept"
