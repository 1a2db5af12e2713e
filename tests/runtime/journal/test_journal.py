import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hillgraph import InputError
from hillgraph.runtime.journal.log import Journal, read_history
from hillgraph.runtime.report.summary import summarise


def notes(path, texts):
    journal = Journal(path)
    for text in texts:
        journal.append("notice", text=text)
    journal.close()


@given(st.lists(st.text(), min_size=1, max_size=5), st.floats(0, 1))
def test_a_journal_cut_anywhere_keeps_its_whole_records_and_goes_on(tmp_path_factory, texts, share):
    path = tmp_path_factory.mktemp("run") / "journal.jsonl"
    notes(path, texts)
    kept = path.read_bytes()[: round(share * path.stat().st_size)]
    path.write_bytes(kept)
    notes(path, ["after"])
    assert read_history(path)[0].notices == [*texts[: kept.count(b"\n")], "after"]


def test_damage_in_the_middle_and_a_newer_format_are_refused_untouched(tmp_path):
    notes(path := tmp_path / "journal.jsonl", "abc")
    whole = path.read_text()
    for old, new, message in (
        ('"b"}', "", "jsonl:2: .*damaged"),
        ('"format":1', '"format":2', "newer hillgraph"),
    ):
        path.write_text(whole.replace(old, new))
        with pytest.raises(InputError, match=message):
            Journal(path)
        assert path.read_text() == whole.replace(old, new)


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
