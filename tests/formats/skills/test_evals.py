"""`evals.json` and `triggers.json`."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hillgraph.formats.skills.evals import read_evals, read_triggers
from hillgraph.runtime.errors import InputError

KEYS = "evals prompt files expectations expected_output text regex check id query should_trigger skill"
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=12,
)
TEXTS = st.lists(st.text(min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4)


def encoded(data):
    return json.dumps(data).encode()


@given(JSON)
def test_any_json_is_read_or_refused_by_name(data):
    for read in (read_evals, read_triggers):
        for whole in (
            data,
            [{"prompt": "Go", "query": "Go", "expectations": [data], "should_trigger": data}],
        ):
            try:
                read(encoded(whole), "x.json")
            except InputError as error:
                assert str(error).startswith("x.json")


@given(TEXTS, TEXTS)
def test_both_shapes_of_triggers_read_alike(yes, no):
    rows = [
        {"Query": text, "should_trigger": side}
        for side, texts in ((False, no), (True, yes))
        for text in texts
    ]
    lab = json.dumps({"skill": "x", "should_trigger": yes, "Should_Not_Trigger": no}, indent=1)
    found = read_triggers(lab.replace("\n", "\r\n").encode("utf-8-sig"), "x")
    assert found == read_triggers(encoded(rows), "x")
    assert (found.should_trigger, found.should_not_trigger) == (yes, no)


def test_what_a_task_is_judged_by():
    rows = [
        {"id": 1, "name": "first", "prompt": "007", "expected_output": "A table", "files": None},
        {"prompt": "Go", "expected_output": "A table", "assertions": ["Is short", {"regex": r"\d"}]},
    ]
    first, second = read_evals(encoded({"skill_name": "x", "evals": rows}), "x").evals
    assert (first.prompt, [*map(str, first.expectations)]) == ("007", ["A table"])
    assert [one.is_judged for one in second.expectations] == [True, False]


def test_other_names_for_the_same_things():
    rows = [
        {
            "Question": "Go",
            "ground_truth": "A table",
            "expected_behavior": ["Is short"],
            "expected_skill": "x",
        },
        {"prompt": "Go", "question": "no", "assertions": [{"name": "short", "description": "Is short"}]},
        {"question": "Go", "expected_behavior": "Is short", "expected_skill": None},
        {"question": "Go", "expected_behavior": "Is short", "should_trigger": False},
    ]
    found = read_evals(encoded({"skill": "x", "cases": rows}), "x").evals
    assert {(one.prompt, *map(str, one.expectations)) for one in found} == {("Go", "Is short")}
    assert ([one.is_task for one in found], found[0].expected_output) == (
        [True, True, False, False],
        "A table",
    )


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ({"expectations": [{"text": "A", "regexp": "a"}]}, "Did you mean `regex`"),
        ({"expectations": [{"regex": "\bword\b"}]}, "as a backspace"),
        ({"expectations": [{"regex": ""}]}, "this is empty"),
        ({"expectation": ["A"], "expected_output": "B"}, "Did you mean `expectations`"),
        ({"file": "a.csv", "expected_output": "B"}, "Did you mean `files`"),
        ({}, "nothing to judge it by"),
    ],
)
def test_a_slip_is_never_read_as_something_else(row, said):
    with pytest.raises(InputError, match=said):
        read_evals(encoded([{"prompt": "Go", **row}]), "x")
