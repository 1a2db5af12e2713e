"""Prompts that are one string in a Python, YAML or JSON file."""

import json
import random
import textwrap
from contextlib import suppress

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from hillgraph.cases.case import Case
from hillgraph.formats.prompts.candidate import escaped
from hillgraph.formats.prompts.locating import load_candidate, together
from hillgraph.jobs.prompt.edits import objection
from hillgraph.jobs.prompt.menu.numbering import Numbered
from hillgraph.runtime.errors import CallFailed, InputError


def load(text, *names):
    return together([load_candidate(name, {name.partition(":")[0]: text}.get) for name in names])


def constant(text):
    names = {}
    exec(text, names)
    assert (names["é"], names["AFTER"]) == ("ü", 2)
    return names["P"]


texts = st.text("ab \n\t\\\"'#:{}-é😀\r\x85\u2028\0", max_size=12).map(
    lambda text: f"{text}x" * 2
) | st.sampled_from(['"""', "x'''", 'x"', "x\\", "no", "1.0", "x\n\n", "x\n  y\nz\n", "One.\nTwo.\nThree."])
LITERALS = [
    '"One."',
    "'''One.\nTwo.'''",
    '"""\\\nOne. \\\nStill one.\n"""',
    'r"""One \\d.\n"""',
    '(\n    "One.\\n"  # why\n    "Two."\n)',
    '"One. " \\\n    "Two."',
]


@given(st.sampled_from(LITERALS), texts)
def test_any_text_is_written_as_the_constant_and_nothing_else_changes(literal, body):
    before, after = 'é = "ü"; P: str = ', "  # P\nAFTER = 2\n"
    text = load(before + literal + after, "a.py:P").with_body(body).text
    assert constant(text) == body and text.startswith(before) and text.endswith(after)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"One."', '"""One.\nNew."""'),
        ('"""\\\nOne. \\\nStill one.\nTwo.\n"""', '"""\\\nOne. \\\nStill one.\nNew.\nTwo.\n"""'),
        ('(\n    "One.\\n"  # why\n    "Two."\n)', '(\n    "One.\\n"  # why\n    "New.\\n"\n    "Two."\n)'),
        ('dedent("""\\\n    One.\n    """).strip()', 'dedent("""\\\n    One.\n    New.\n    """).strip()'),
        ('T.from_template("One {x}.")', 'T.from_template("""One {x}.\nNew.""")'),
    ],
)
def test_a_new_line_is_all_that_a_reviewer_sees(old, new):
    assert Numbered(load(f"P = {old}\n", "a.py:P")).splice(1, 1, ["New."]).text == f"P = {new}\n"


AGENT = '''
from . import prompts
from desk.prompts import TONE as VOICE
HOST = "example.org"
ROLE = "You are a clerk."
JOINED = ROLE + "\\n" + HOST + " Today is " + today() + VOICE
JOINED += "Be brief."
CHAT = T.from_messages([("system", "Be exact."), ("human", "{input}")])
agent = create_agent(model, system_prompt="Use the tools.")

class Context:
    plain: str = "Plain."
    data: str = field(default="Data.", metadata={"description": "About."})
    model: str = Field("Model.", description="Of the model.")
    linked: str = field(default=prompts.SYSTEM)

@tool(description="Given.")
async def search(query):
    """Search.

    Args:
        query: What for.
    """
    hint = f"Ask {user.name!r:>9} for {{it}}."
'''
FILES = {"src/desk/a.py": AGENT, "src/desk/prompts.py": 'SYSTEM = "Linked."\nTONE = "Be very kind."\n'}


@pytest.mark.parametrize(
    ("key", "bodies"),
    [
        ("Context.plain", ["Plain."]),
        ("Context.data", ["Data."]),
        ("Context.model", ["Model."]),
        ("Context.model.description", ["Of the model."]),
        ("Context.linked", ["Linked."]),
        ("agent.system_prompt", ["Use the tools."]),
        ("search", ["Search.\n\nArgs:\n    query: What for."]),
        ("search.description", ["Given."]),
        ("search.hint", ["Ask {user.name!r:>9} for {{it}}."]),
        ("JOINED", ["You are a clerk.", " Today is ", "Be very kind.", "Be brief."]),
        ("CHAT", ["Be exact.", "{input}"]),
    ],
)
def test_an_agents_texts_are_found_and_each_is_written_in_its_place(key, bodies):
    prompt = load_candidate(f"src/desk/a.py:{key}", FILES.get)
    assert [one.body for one in prompt.members] == bodies
    for n in range(len(bodies)):
        member = prompt.members[n]
        prompt = prompt.with_member(member.with_lines([*member.lines, 'Say "yes" or "no"']))
    again = load_candidate(f"src/desk/a.py:{key}", (FILES | prompt.files).get)
    assert [one.body for one in again.members] == [f'{body}\nSay "yes" or "no"' for body in bodies]


@given(texts)
def test_any_text_is_written_as_a_docstring_or_an_f_string(text):
    source = 'def f():\n    """One."""\nx = {"k": 7}\nP = f"One {x[\'k\']}" "{"\n'
    names, prompt = {}, load(source, "a.py:P")
    exec(prompt.with_body("{x['k']} " + escaped(text)).text, names)
    assert names["P"] == f"7 {text}"
    with suppress(CallFailed):  # a docstring cannot keep every indentation
        exec(load(source, "a.py:f").with_body(text).text, names)
        assert names["f"].__doc__.split() == text.split()


def test_an_f_strings_code_cannot_be_changed():
    old = load('P = f"Ask {user.name}."', "a.py:P")
    kept = old.with_lines(['Tell {user.name} {"a": 1} or {os.getcwd()}.'])
    assert kept.body == 'Tell {user.name} {{"a": 1}} or {{os.getcwd()}}.' and not objection(old, kept)
    for edited in ('P = f"Ask {user.name} {os.getcwd()}."', 'P = f"Ask."'):
        assert "f-string" in objection(old, load(edited, "a.py:P"))
    with pytest.raises(InputError, match="only part of what a model is sent"):
        old.messages(Case("", "", "hi", ""))


def test_a_dedented_string_stays_indented():
    edited = Numbered(load('P = dedent("""\n    One.\n      Two.\n""")', "a.py:P")).splice(3, 3, ["New."])
    assert textwrap.dedent(edited.text[14:-4]) == edited.body == "\nOne.\n  Two.\nNew.\n"


SCALARS = [
    "One.",
    "'One.'  # why",
    '"One."',
    "|\n      One.\n",
    ">-\n      One\n      two.",
    "&a One.",
]


@given(st.sampled_from(SCALARS), texts)
def test_any_text_is_written_at_a_yaml_key(scalar, body):
    before, after = "# top\na.b:\n  - n: 010\n    text: ", "\n    z: 'q'  # end\n"
    text = load(before + scalar + after, "a.yaml:a.b.0.text").with_body(body).text
    assert yaml.safe_load(text) == {"a.b": [{"n": 8, "text": body, "z": "q"}]}
    assert text.startswith(before) and text.endswith(after) and ("# why" in text) == ("# why" in scalar)


@given(st.sampled_from([None, 1, "\t"]), st.booleans(), texts)
def test_any_text_is_written_at_a_json_key(indent, escapes, body):
    def dumped(text):
        data = {"😀": ["}", {"x": 1}], "a": [0, {"p": text, "q": "One."}]}
        return json.dumps(data, indent=indent, ensure_ascii=escapes)

    assert load(dumped("One."), "a.json:a.1.p").with_body(body).text == dumped(body)


def test_yaml_keeps_its_style():
    assert load("p: |  # why\n  One.\n", "a.yml:p").with_body("Two.").text == "p: |-  # why\n  Two.\n"
    with pytest.raises(CallFailed):
        load("p: |  # why\n  One.\n", "a.yml:p").with_body("\0")
    assert (
        Numbered(load("p: >\n  One.\n", "a.yml:p")).splice(1, 1, ["Two."]).text == "p: >\n  One.\n\n  Two.\n"
    )
    assert (
        Numbered(load("p: One.\nq: 1\n", "a.yml:p")).splice(1, 1, ["Two."]).text
        == "p: |-\n  One.\n  Two.\nq: 1\n"
    )


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ('SYSTEM = "Be kind."', "bot.py", "`bot.py:NAME`: bot.py:SYSTEM"),
        ("const P = 'a'", "bot.ts", "inside a .ts file"),
        ("p = 'a'", "bot.toml:p", "inside a .toml file"),
        ('P = "a"', "a.py:Q", "sets no `Q`.*strings: P"),
        ("P = load()", "a.py:P", "`P` is not made of strings"),
        ("P = Q\nQ = P", "a.py:P", "`P` is not made of strings"),
        ("def f():\n    pass", "a.py:f", "a.py:1: `f` has no docstring"),
        ('P = "a"\nif x:\n    P = "b"', "a.py:P", "a.py:3: `P` is set here and on line 1"),
        ('P = "a\n', "a.py:P", "a.py:1: not valid Python"),
        ('P = " "', "a.py:P", "a.py:P: the prompt is empty"),
        ('P = Q = "a"', "a.py:P a.py:Q", "overlap"),
        ("a: {b: x}", "a.yaml", "`a.yaml:a.b`"),
        ("a: {b: x}", "a.yaml:a.c", "no `a.c`. Choose from: a.b"),
        ("a: {b: x}", "a.yaml:a", "a.yaml:1: `a` is not a string. Name a string in it: a.b"),
        ('{\n"a": 1}', "a.json:a", "a.json:2: `a` is not a string"),
    ],
)
def test_what_cannot_be_edited_is_refused_by_name(text, names, message):
    with pytest.raises(InputError, match=message):
        load(text, *names.split())


def test_a_format_string_stays_one():
    prompt = Numbered(load('P = "Say.\\n\\nNote: {note}"', "a.py:P")).splice(1, 1, ['Like {"a": 1}.'])
    taught = prompt.with_examples([Case("e", "", "q", '{"a": {"b": 2}}')], random.Random(0))
    assert (
        taught.body.format(note="n") == 'Say.\nLike {"a": 1}.\n\nInput: q\nOutput: {"a": {"b": 2}}\n\nNote: n'
    )


def test_several_prompts_in_one_file_are_numbered_through_and_sent_in_order():
    both = load("a: One.\nb: 'Q: {input}'\n", "p.yaml:a", "p.yaml:b")
    both = Numbered(Numbered(both).splice(1, 1, ["Two."])).splice(3, 3, ["A:"])
    assert yaml.safe_load(both.files["p.yaml"]) == {"a": "One.\nTwo.", "b": "Q: {input}\nA:"}
    sent = [(message["role"], message["content"]) for message in both.messages(Case("", "", "hi", ""))]
    assert sent == [("system", "One.\nTwo."), ("user", "Q: hi\nA:")]
    with pytest.raises(CallFailed, match="within one prompt"):
        Numbered(both).splice(1, 3, [])


@pytest.mark.parametrize("target", ["claude-code", "production"])
def test_composing_never_widens_what_an_agent_may_do(target):
    limits = {"tools": [], "disallowedTools": "Bash, Write", "permissionMode": "plan", "maxTurns": 3}
    text = f"---\nname: a\ndescription: Reads\n{yaml.safe_dump(limits)}---\nRead.\n"
    composed = load_candidate("a.md", {"a.md": text}.get, target).compose(target)
    assert limits.items() <= next(yaml.safe_load_all(composed)).items()
