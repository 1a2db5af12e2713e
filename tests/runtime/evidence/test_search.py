import subprocess
import sys
import threading

import pytest
from langchain_core.documents import Document
from langchain_core.tools import StructuredTool, tool

from hillgraph.runtime.evidence import providers
from hillgraph.runtime.evidence import search as module
from hillgraph.runtime.evidence.relevance import overlap
from hillgraph.runtime.evidence.search import Search
from hillgraph.runtime.settings import Explore
from tests.tavily_stand_in import GOOD, HANG, KEY, PAGE


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "RETRY_SECONDS", 0)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "repo").mkdir()

    def build(*providers, tools=(), hidden=(), **settings):
        explore = Explore.model_validate({"providers": list(providers), **settings})
        return Search(explore, tmp_path / "repo", tmp_path / "cache", tools, hidden)

    return build


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def hub(endpoint):
    return {"type": "skill_hub", "endpoint": str(endpoint)}


def returning(reply, name="notes"):
    return StructuredTool.from_function(lambda query: reply, name=name, description="Notes.")


def test_overlap_counts_content_words():
    assert overlap("How to cache the parsed rules", "A rule is PARSED once.") == pytest.approx(2 / 3)
    assert overlap("the of", "the of") == 0
    assert overlap("退款", "如何申请退款") == 1


def test_web_results_become_cards_and_are_paid_for_once(search, tavily):
    cards, notices = search(tavily.web, "local_memory").gather("refund examples")
    assert [(c.provider, c.source_ref, c.confidence) for c in cards] == [("web_search", PAGE["url"], 0.8)]
    assert not notices
    assert search(tavily.web).gather("refund  examples") == (cards, [])  # as after a resume
    assert [(r["path"], r["key"]) for r in tavily.requests] == [("/search", f"Bearer {KEY}")]


def test_the_query_is_masked_and_short(search, tavily):
    search(tavily.web).gather(f"fix {KEY} " + "word " * 500)
    query = tavily.requests[0]["query"]
    assert KEY not in query and query.startswith("fix") and len(query) <= 400


def test_nothing_is_sent_without_a_key_or_when_turned_off(search, tavily, monkeypatch):
    assert search(tavily.web, enabled=False).gather("refund") == ([], [])
    assert search(tavily.web).gather(" ") == ([], [])
    monkeypatch.setenv("TAVILY_API_KEY", " ")
    keyless = search(tavily.web, "skill_hub")
    assert ["TAVILY_API_KEY is not set" in problem for problem in keyless.problems()] == [True, True]
    assert keyless.gather("refund") == ([], keyless.problems())
    assert not tavily.requests


@pytest.mark.parametrize(
    ("status", "body", "notice", "calls", "asked_again"),
    [
        (401, {"detail": {"error": "Unauthorized"}}, "refused the key", 1, False),
        (432, {"detail": {"error": f"Over the plan for {KEY}"}}, "Over the plan", 1, False),
        (400, {"detail": {"error": "Query is too long"}}, "too long", 1, True),
        (429, {"detail": {"error": "Slow down"}}, "rate limit", 2, True),
        (500, b"oops", "500", 2, True),
        (200, b"<html>", "not Tavily's JSON", 2, True),
        (200, [1], "not Tavily's JSON", 2, True),
        (200, {"results": "none"}, "not Tavily's JSON", 2, True),
    ],
)
def test_a_failed_provider_is_reported(search, tavily, status, body, notice, calls, asked_again):
    tavily.replies = [(status, body)]
    searcher = search(tavily.web, tools=[returning("refund notes")])
    cards, (said,) = searcher.gather("refund")
    assert [card.provider for card in cards] == ["custom"]
    assert notice in said and KEY not in said
    assert len(tavily.requests) == calls
    searcher.gather("refund")
    assert (len(tavily.requests) > calls) is asked_again


@pytest.mark.parametrize(("budget", "cards"), [(0, 0), (1, 0), (2, 1)])
def test_a_retry_comes_out_of_the_budget(search, tavily, budget, cards):
    tavily.replies = [(503, b""), GOOD]
    assert len(search(tavily.web, max_provider_calls=budget).gather("refund")[0]) == cards
    assert len(tavily.requests) == budget


def test_results_without_a_source_are_dropped_and_long_ones_cut(search, tavily):
    long = PAGE | {"content": "filler\n" * 5000 + "refund policy\n" + "filler\n" * 5000, "score": "high"}
    tavily.replies = [(200, {"results": [None, "text", {"content": "x"}, {"url": "http://["}, long]})]
    (card,), _ = search(tavily.web).gather("refund policy")
    assert "refund policy" in card.artifact and len(card.artifact) <= module.MAX_ARTIFACT_CHARS
    assert card.confidence == 1


def test_whatever_hangs_is_left_behind(search, tavily):
    tavily.replies, release = [HANG], threading.Event()
    stuck = StructuredTool.from_function(lambda query: release.wait(), name="stuck", description="Hangs.")
    searcher = search(tavily.web, hub(f"{tavily.url}/hub.git"), tools=[stuck], timeout_seconds=0.5)
    cards, notices = searcher.gather("refund")
    assert not cards and ["no answer in 0.5 s" in notice for notice in notices] == [True] * 3
    assert any("stuck: not asked" in notice for notice in searcher.gather("other")[1])
    release.set()


@pytest.mark.parametrize(
    ("entry", "sites"),
    [
        ({}, list(module.HUB_SITES.values())),
        ({"name": "LobeHub"}, ["lobehub.com"]),
        ({"endpoint": "https://www.lobehub.com/skills"}, ["lobehub.com"]),
    ],
)
def test_a_hub_search_keeps_to_its_sites(search, tavily, entry, sites):
    urls = ["https://chat.lobehub.com/a", "https://notlobehub.com/a"]
    tavily.replies = [(200, {"results": [PAGE | {"url": url} for url in urls]})]
    cards, _ = search({"type": "skill_hub", **entry}, tavily.web, max_provider_calls=1).gather("refund")
    assert tavily.requests[0]["include_domains"] == sites
    assert [card.source_ref for card in cards] == urls[:1]


def test_a_folder_hub(search, tmp_path):
    files = {
        "a/SKILL.md": "Refund\r\npolicy, café".encode("utf-16"),
        "b/SKILL.md": "Refunds",
        "other.md": "Gardening",
        "broken.md": b"refund \xff",
        "holdout/T1.md": "refund policy label",
    }
    write(tmp_path / "repo/my hub", files)
    write(tmp_path, {"private.md": "refund policy"})
    (tmp_path / "repo/my hub/link.md").symlink_to(tmp_path / "private.md")
    cards, _ = search(hub("my hub"), hidden=["my hub/holdout"]).gather("refund policy")
    assert [(c.source_ref, c.confidence) for c in cards] == [
        ("my hub/a/SKILL.md", 1),
        ("my hub/b/SKILL.md", 0.5),
    ]
    assert cards[0].artifact == "Refund\npolicy, café"


def test_a_missing_or_huge_folder_is_named(search, tmp_path, monkeypatch):
    assert "is not a folder" in search(hub("skils")).problems()[0]
    monkeypatch.setattr(providers, "MAX_HUB_FILES", 1)
    write(tmp_path / "repo", {"a.md": "refund", "b.md": "refund"})
    assert "smaller folder" in search(hub(".")).gather("refund")[1][0]


def test_a_git_hub_is_cloned_once(search, tmp_path):
    origin = tmp_path / "origin"
    write(origin, {"refund/SKILL.md": "Refund policy"})
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@b commit -qm hub"):
        subprocess.run(["git", *command.split()], cwd=origin, check=True)
    url = origin.as_uri()
    assert search(hub(url)).gather("refund")[0][0].source_ref == f"{url}#refund/SKILL.md"
    origin.rename(tmp_path / "gone")
    assert search(hub(url)).gather("policy")[0][0].artifact == "Refund policy"
    assert "cannot clone" in search(hub(f"{url}2")).gather("policy")[1][0]


@pytest.mark.parametrize(
    ("reply", "source"),
    [
        ("refund notes", "tool:notes"),
        ([Document("refund notes", metadata={"source": "wiki/1"})], "wiki/1"),
        ({"results": [{"link": "https://example.org", "snippet": "refund notes"}]}, "https://example.org"),
        ('[{"url": "https://example.org", "text": "refund notes"}]', "https://example.org"),
    ],
)
def test_the_replies_that_tools_give(search, reply, source):
    cards, _ = search({"type": "custom", "name": "notes"}, tools=[returning(reply)]).gather("refund")
    assert [(card.source_ref, card.artifact) for card in cards] == [(source, "refund notes")]


def test_async_and_failing_tools(search):
    @tool
    async def later(topic: str, limit: int = 3) -> str:
        """Answers."""
        return f"about {topic}"

    @tool
    def quits(query: str) -> str:
        """Exits."""
        sys.exit("no index")

    cards, notices = search(
        tools=[later, quits, returning({"error": "down"}), returning(None, "mute")]
    ).gather("tax")
    assert [card.artifact for card in cards] == ["about tax"]
    assert "no index" in notices[0] and "down" in notices[1] and len(notices) == 2


def test_a_tool_from_the_repository(search, tmp_path):
    code = (
        "from langchain_core.tools import tool\n@tool\ndef wiki(query: str):\n    'Wiki.'\n    return query\n"
    )
    write(tmp_path / "repo", {"team_wiki.py": code})
    names = ["team_wiki:wiki", "team_wiki:tool", "team_wiki:gone", "wiki"]
    cards, notices = search(*({"type": "custom", "name": name} for name in names)).gather("refund")
    del sys.modules["team_wiki"]
    assert [card.source_ref for card in cards] == ["tool:wiki"]
    for notice, cause in zip(
        notices, ["not a LangChain tool", "cannot import", "module:attribute"], strict=True
    ):
        assert cause in notice
    assert [path.name for path in (tmp_path / "repo").iterdir()] == ["team_wiki.py"]
