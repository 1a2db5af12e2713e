"""A promptfoo config as a run reads it. `make promptfoo` tries the real program."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import hillgraph
from hillgraph.cases.scorers.promptfoo import Graded
from hillgraph.cases.scorers.settings import Dimension
from hillgraph.formats.cases.promptfoo_listing import Listing
from hillgraph.formats.configs.promptfoo import markup
from hillgraph.formats.prompts.candidate import Candidate
from hillgraph.formats.prompts.keyed_string import JsonString, YamlString, excerpt
from hillgraph.jobs.loading import read_source
from hillgraph.jobs.protocol import InputError, Output
from tests.kit import write

CHAT = [{"role": "system", "content": "file://a.txt"}, {"role": "user", "content": "{{q}}"}]
FILES = {"e/a.txt": "A", "e/p/b.md": "B", "e/p/c.py": "", "e/chat.json": json.dumps(CHAT)}
FILES["e/parts.yaml"] = "[{role: user, content: [{type: text, text: 'See {{q}}'}, {image_url: x}]}]"


@pytest.mark.parametrize(
    ("prompts", "names"),
    [
        ("Say {{q}}", "c.yaml:prompts"),
        (["{{q}}", {"id": "x", "raw": "Is it a.txt"}, "f.py:make"], "c.yaml:prompts.0 c.yaml:prompts.1.raw"),
        (["a.txt", {"id": "file://p/*", "label": "x"}, "file://a.txt", "langfuse://x"], "a.txt p/b.md"),
        ({"file://a.txt": "first"}, "a.txt"),
        (["file://chat.json", "file://parts.yaml"], "a.txt parts.yaml:0.content.0.text"),
        (["file://p/c.py", "file://lost.txt", 3], ""),
        (None, ""),
    ],
)
def test_each_text_is_a_candidate(tmp_path, prompts, names):
    write(tmp_path, FILES | {"e/c.yaml": {"prompts": prompts, "providers": ["echo"]}})
    if not names:
        with pytest.raises(InputError, match="none of its `prompts` is a text"):
            read_source(tmp_path / "e/c.yaml", tmp_path)
        return
    found = read_source(tmp_path / "e/c.yaml", tmp_path)["prompt"]
    assert found == {"candidate": [f"e/{n}" for n in names.split()], "app": "promptfoo", "corpus": "e/c.yaml"}


def test_without_promptfoo_the_run_says_how_to_get_it(repo, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    with pytest.raises(InputError, match="npm install --global promptfoo"):
        hillgraph.run(
            repo({"promptfooconfig.yaml": {"prompts": ["a"]}}), "promptfooconfig.yaml", agent="true"
        )


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        ("{{a}} {{b | trim}}", '{{ b | trim }} {"x": {"y": 1}} {{ a }}, {{a}}', True),
        ("{{a}}", "{{a}} {{ answer | upper }}", False),
        ("{{a}}", "{{a}} {{\nenv.KEY }}", False),
        ("{{a}}", "{% set a = answer %}{{a}}", False),
        ("{{a}} {# {{answer}} #}", "{{a}} {{answer}}", False),
        ("{% raw %}{{answer}}{% endraw %}", "{% raw %}{% endraw %}{{answer}}", False),
        ("{% if x %}{{answer}}{% endif %}", "{{answer}}{% if x %}{% endif %}", False),
        ("{{a}}\n---\nBad {{a}}", "{{a}}", False),
        ("Be kind", "file://answers.txt", False),
    ],
)
def test_an_edit_keeps_what_promptfoo_acts_on(old, new, is_kept):
    assert (markup(Candidate("p.txt", old)) == markup(Candidate("p.txt", new))) == is_kept


@settings(max_examples=25)
@given(st.lists(st.text("a \n:#'\"{}é", min_size=1), min_size=3, max_size=3), st.booleans())
def test_an_excerpt_holds_the_prompts_alone_and_goes_back_in(texts, is_json):
    data, kind = {"prompts": texts[:2], "tests": ["SECRET"]}, JsonString if is_json else YamlString
    whole = json.dumps(data) if is_json else yaml.safe_dump(data)
    cut = excerpt([kind("c", whole, f"prompts.{n}") for n in range(2)], whole)
    assert "SECRET" not in cut.text and cut.restored(cut.text) == whole
    edited = kind("c", cut.text, "prompts.1").with_body(texts[2]).text
    assert yaml.safe_load(cut.restored(edited)) == data | {"prompts": texts[::2]}


def test_a_test_scores_the_mean_of_its_results():
    rows = [({"q": "a", "gold": "x"}, True), ({"q": "b"}, False), ({"q": "a", "gold": "y"}, True)]
    tests = [{"key": "k", "vars": given, "calls": 1, "is_graded": graded} for given, graded in rows]
    listing = Listing(prompts=["{{ q | trim }}"], providers=["echo"], tests=tests)
    case, twin = listing.cases("c.yaml")
    assert (case.input, twin.id, twin.key) == ("a", "test-3", case.key)
    assert "Left out, as nothing scores them: test 2" in [*listing.checks()][1].detail

    def mark(**said):
        outputs = {"case:test-1": Output(text=json.dumps(said))}
        return Graded(Dimension(name="assertions"), 1).marks([(case, "")], outputs)[0]

    checks = [{"type": "equals", "value": "x", "held": False, "reason": "It is not"}]
    rows = [{"passed": True, "score": 0.7}, {"passed": False, "score": 0.5}, {"passed": False, "score": 40}]
    found = mark(reply=[{"provider": "echo", "output": "", "checks": checks, **row} for row in rows])
    assert found == (pytest.approx(2.49 / 3), "fails `equals`", "Not met by echo: equals: x\nIt is not")
