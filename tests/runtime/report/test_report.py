import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import hillgraph
from hillgraph.runtime.journal.log import Journal
from hillgraph.runtime.journal.records import Targeted
from hillgraph.runtime.report import chart, diffs, pages, text
from hillgraph.runtime.report.view_model import Report
from tests import kit

SECRET = "sk-" + "a1b2c3d4" * 4
HOSTILE = (
    "</title></pre></svg><script>document.title='x'</script><img src=/x onerror=alert(1)>\"' onclick=\"a"
    " | @everyone fixes #12 [link](https://example.invalid) ![i](x.png)"
    f" ``` {{{{ 7 }}}} \u202e\x1b[31m {SECRET}"
)
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def recorded(folder, values, *, words="a change", cases=0, spread=0.0, ending="confirmed", **summary):
    """A run's folder, with a real clone and journal. A value of None is a crash."""
    clone = folder / "clone.git"
    clone.mkdir(parents=True)
    kit.git(clone, "init", "-q", "--bare")
    stream, parents, best, top = "", [], 1, values[0]
    for n, value in enumerate(values):
        body = f"value = {value}\n# {n}: {words}\n"
        stream += f"commit refs/attempts/{n}\nmark :{n + 1}\ncommitter t <t@localhost> 0 +0000\ndata 0\n"
        stream += (
            f"from :{best}\n" * bool(n) + f"M 100644 inline code.py\ndata {len(body.encode())}\n{body}\n"
        )
        parents.append(best - 1)
        if value is not None and value > top:
            best, top = n + 1, value
    subprocess.run(
        ["git", "fast-import", "--quiet", "--export-marks=marks"],
        cwd=clone,
        input=stream.encode(),
        check=True,
    )
    commits = [line.split()[1] for line in (clone / "marks").read_text().splitlines()]

    def card(value):
        return {"value": value, "cases": {f"{words[:70]} {c}": float(c % 20 < value) for c in range(cases)}}

    def gain(before, after):
        mean = after - before
        return {
            "before": before,
            "after": after,
            "mean": mean,
            "low": mean - spread,
            "high": mean + spread,
            "pairs": 5,
        }

    records = []

    def add(kind, **fields):
        records.append(
            {"format": 1, "kind": kind, "at": "2026-01-02T03:04:05+00:00", "elapsed": 4000, **fields}
        )

    add(
        "started",
        run="run",
        repo="/project",
        base=commits[0],
        job="metric",
        goal=words,
        unit="score",
        direction="higher",
    )
    add(
        "protected",
        protections={"writing the journal": "prevented", "special-casing the benchmark": "neither"},
    )
    add(
        "baseline",
        card=card(values[0]),
        checks=[{"name": "metric", "passed": True, "detail": words}],
        noisy=bool(spread),
        scatter=[],
    )
    add("notice", text=words)
    for n, value in enumerate(values[1:], 1):
        before = values[parents[n]]
        add("targeted", iteration=n, target={"id": "t", "title": words, "hypothesis": words})
        add(
            "explored",
            iteration=n,
            cards=[{"id": "E1", "provider": words, "artifact": words, "source_ref": words}],
        )
        add(
            "spent",
            role="mutator",
            usage={"calls": 1, "input_tokens": 900, "output_tokens": 100, "dollars": 0.01},
        )
        change = {"commit": commits[n], "parent": commits[parents[n]], "tree": str(n), "files": ["code.py"]}
        add("proposed", iteration=n, change=change | {"description": words, "author": words})
        result = {"verdict": {"status": "crashed", "note": words}}
        if value is not None:
            verdict = {"status": "accepted" if value > before else "discarded", "note": words}
            result = {
                "verdict": verdict,
                "before": card(before),
                "after": card(value),
                "gain": gain(before, value),
            }
        add("decided", iteration=n, result=result, commit=commits[n], scatter=[])
    if ending:
        add("stopped", stop={"reason": "give_up", "detail": words})
        add(
            "finished",
            outcome=ending,
            conclusion="So it ended.",
            final=None,
            fresh=gain(values[0], top),
            holdout=None,
        )
    kit.write(folder, {"journal.jsonl": "".join(json.dumps(record) + "\n" for record in records)})
    kit.write(folder, {"summary.json": json.dumps({"branch": "hillgraph/run", **summary})})
    return folder


def hostile(folder):
    board = [{"id": HOSTILE, "title": HOSTILE, "state": HOSTILE, "note": HOSTILE}]
    closing = f"## {HOSTILE}\n\n{HOSTILE}\n\n<div>\n\n[r]: https://example.invalid\n\n[r]\n\n~~~\n{HOSTILE}"
    return recorded(folder, [1, 2, None, 1], words=HOSTILE, cases=3, board=board, closing=closing)


def thousand(folder, words="a change"):
    values = [None if n % 9 == 4 else n / 50 + (n * 37 % 11) / 4 for n in range(1001)]
    return recorded(folder, values, words=words, cases=150, spread=0.4)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture
def view(browser):
    """Open a run's page offline. At the end, it must have asked for nothing else and logged nothing."""
    context, events = browser.new_context(offline=True, viewport={"width": 1100, "height": 900}), []

    def opened(folder):
        path = folder / "report.html"
        path.write_text(pages.html(folder))
        page = context.new_page()
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: events.append(what))
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert events == []


def test_a_real_run_from_start_to_page(repo, cli, view, tmp_path):
    config = {"goal": "Count up", "scope": ["n"], "metric": "head -1 n", "max_iterations": 2}
    root = repo({"n": "4\n", "hillgraph.yaml": config})
    agent = f"echo $(($(head -1 n) == 4 ? 6 : 5)) > n; echo 'key = {SECRET[:9]}''{SECRET[9:]}' >> n"
    summary = hillgraph.run(root, agent=agent, steps=1, config={"allow_risky_commands": True})
    folder = Path(summary["run_dir"])
    page = view(folder)
    assert page.inner_text("h1").startswith("The metric rose from 4 to 6 (+50.0%) so far, which is not")
    assert "hillgraph resume" in page.inner_text("#result")

    hillgraph.run(root, resume=summary["run"])
    assert cli(root, "report").stdout.strip() == str(folder / "report.html")
    assert kit.git(root, "status", "--porcelain", "--ignored") == ""
    page = view(folder)
    assert page.inner_text("h1") == (
        "The metric rose from 4 to 6 (+50.0%), and the gain held on fresh runs. "
        "No challenger looked for changed behaviour."
    )
    assert page.locator("#result .del").all_text_contents() == ["-4\n"]
    assert page.locator("#attempt-2 .add").all_text_contents() == ["+5\n"]
    assert "REDACTED" in page.content() and SECRET not in page.content()
    assert "not known" in page.inner_text("#spend")
    assert page.locator("#protections tr").count() == len(summary["protections"])
    assert page.locator("#cases, #board").count() == 0

    printed = cli(root, "report", "--markdown").stdout
    assert printed.startswith("## The metric rose from 4 to 6") and str(tmp_path) not in printed
    out = tmp_path / "new" / "pr.md"
    assert cli(root, "report", summary["run"], "--markdown", "--out", out).stdout.strip() == str(out)
    assert out.read_text() == printed
    refused = cli(root, "report", "--out", tmp_path)
    assert refused.returncode == 2 and "Cannot write" in refused.stderr


def test_a_blocked_contract_shows_its_board(repo, view):
    plan = "".join(f"### Task {n}: Make {n}\n**Files:**\n- Create: `{n}.txt`\n\n" for n in (1, 2, 3))
    contract = "".join(
        f"## Task {n}: Make {n}\n### Acceptance Criteria\n- [ ] AC-{n}.1: It exists.\n"
        f"  - Check: `test -f {n}.txt`\n\n"
        for n in (1, 2, 3)
    )
    root = repo({"plan.md": plan + "**Dependencies:** Task 2\n", "contract.md": contract})
    config = {"contract": {"max_attempts": 1}}
    folder = Path(hillgraph.run(root, "plan.md", config=config, agent="echo x >> 1.txt")["run_dir"])
    page = view(folder)
    assert page.inner_text("h1").startswith("1 of 3 tasks done, and the run is blocked.")
    assert page.locator("#board .pill").all_inner_texts() == ["done", "blocked", "pending"]
    assert "Next steps" in page.inner_text("#notes") and "pending" not in page.inner_text("#notes")
    assert pages.markdown(folder).count("| 3: Make 3 | pending |") == 1


def test_a_waiting_run_and_a_dry_run_show_the_undecided_change(repo):
    config = {"goal": "Count up", "scope": ["n"], "metric": "cat n", "approval": {"every_accept": True}}
    root = repo({"n": "4\n", "hillgraph.yaml": config | {"noise": "none"}})
    for dry_run, said in ((False, "A decision is needed"), (True, "This was a dry run")):
        folder = Path(hillgraph.run(root, agent="echo 77 > n", dry_run=dry_run)["run_dir"])
        page = pages.html(folder)
        assert said in page and said in pages.markdown(folder)
        assert ">undecided<" in page and "+77" in page
        assert ("hillgraph answer" in page) != dry_run


def test_hostile_text_stays_text_in_the_page(view, tmp_path):
    page = view(hostile(tmp_path / "run"))
    assert page.locator("script, img, [onclick], [onerror], a[href]:not([href^='#'])").count() == 0
    for part in (
        "header",
        "#warnings",
        "#board",
        "#notes",
        "#attempt-1 .facts",
        "#attempt-1 .diff",
        "#chart",
    ):
        assert "<script>document.title='x'</script>" in page.text_content(part), part
    assert not re.search(f"{SECRET}|\u202e|\x1b", page.content())
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_hostile_text_stays_text_in_markdown(tmp_path):
    markdown = pages.markdown(hostile(tmp_path / "run"))
    html = re.sub(r"(?s)<pre>.*?</pre>", "", GITHUB.render(markdown))
    allowed = "h2 h3 p strong blockquote table thead tbody tr th td details summary ul li"
    assert set(re.findall(r"<(\w+)", html)) == set(allowed.split())
    assert html.count("<details>") == html.count("</details>") == 2
    assert not re.search(r"@everyone|#12|https://", html) and SECRET not in markdown
    html = GITHUB.render(pages.markdown(recorded(tmp_path / "no-board", [1, 2], words=HOSTILE)))
    assert re.search(r"(?s)onclick=&quot;a \| @\u200beveryone[^<]*</td>\s*<td>[0-9a-f]{10}</td>", html)


@given(st.text(st.sampled_from("\\`*_[]()<>|~&$#@!-+=.:;/ \n1aw"), min_size=1).filter(str.strip))
def test_any_text_reads_back_from_markdown(words):
    line = text.inline(words, 10**6)
    expected = " ".join(words.split())
    for source in (line, f"| a |\n|---|\n| {line} |"):
        tokens = GITHUB.parse(source)
        assert tokens[0].type in ("paragraph_open", "table_open")
        inline = [token for token in tokens if token.type == "inline"][-1]
        assert [(t.type, t.content.replace("\u200b", "")) for t in inline.children] == [("text", expected)]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_can_be_read_in_light_and_dark(view, tmp_path, scheme):
    page = view(recorded(tmp_path / "run", [1, 2, None, 1, 3], cases=4, spread=0.2))
    page.emulate_media(color_scheme=scheme)
    ground, worst = page.evaluate(r"""() => {
        const light = colour => colour.match(/[\d.]+/g).slice(0, 3)
            .map(v => ((v / 255 + .055) / 1.055) ** 2.4)
            .reduce((sum, v, i) => sum + v * [.2126, .7152, .0722][i], .05);
        const behind = e => { const c = getComputedStyle(e).backgroundColor;
            return c == "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : light(c); };
        const ratios = [...document.body.querySelectorAll("*")]
            .filter(e => [...e.childNodes].some(n => n.nodeType == 3 && n.data.trim()))
            .map(e => light(getComputedStyle(e).color) / behind(e));
        return [behind(document.body), Math.min(...ratios.map(r => Math.max(r, 1 / r)))];
    }""")
    assert (ground > 0.5) == (scheme == "light")
    assert worst >= 4.5


def test_a_thousand_attempts(view, tmp_path):
    folder = thousand(tmp_path / "run")
    page = view(folder)
    assert page.locator(".attempt .diff").count() == page.locator("svg a[href]").count() == 1000
    assert page.locator(".heat td").count() <= 41 * 120
    assert (folder / "report.html").stat().st_size < 3_000_000
    page.click("label:has(#only-failed)")
    assert page.locator(".attempt:visible").count() == 111
    last = Report.of(folder).history.accepted[-1].iteration
    page.click(f"svg a[href='#attempt-{last}'] circle")
    page.wait_for_selector(f"#attempt-{last} .diff", state="visible", timeout=5000)


def test_the_heat_map_has_a_cell_for_each_case_and_scored_attempt(view, tmp_path):
    page = view(recorded(tmp_path / "run", [1, 3, None, 2], words="case", cases=3))
    rows = [row.split() for row in page.locator(".heat tr").all_inner_texts()[1:]]
    assert rows == [["start", "1", "0", "0", "1"], ["1", "1", "1", "1", "3"], ["3", "1", "1", "0", "2"]]
    assert page.locator(".heat .s0").count() == 3 and page.locator(".heat .s5").count() == 6


def test_markdown_fits_a_pull_request(tmp_path):
    markdown = pages.markdown(
        recorded(tmp_path / "run", list(range(301)), words="@" * 300, closing=("@" * 99 + "\n\n") * 2000)
    )
    assert len(markdown.encode()) <= 60_000
    assert "Kept: 300 of 300" in markdown and "more, in the HTML report" in markdown
    assert markdown.rstrip().splitlines()[-1].startswith("Made by hillgraph")


def test_the_chart_places_scores_intervals_and_failures(tmp_path):
    drawn = chart.draw(Report.of(recorded(tmp_path / "run", [10, 12, None, 11, 11.5, -900], spread=0.5)))
    marks = {mark.iteration: mark for mark in drawn.marks}
    assert marks[1].y < marks[3].y and marks[1].whisker == (drawn.y(11.5), drawn.y(12.5))
    assert marks[2].y is None
    assert marks[5].beyond and drawn.low > 9


@pytest.mark.parametrize(
    "values", [[0, 0], [5, None], [1e-9, 3e-9], [1e15, 1e15 + 1], [-1e300, 1e300], [-3, -2]]
)
def test_any_scale_can_be_drawn(tmp_path, values):
    folder = recorded(tmp_path / "run", values)
    assert 1 <= len(chart.draw(Report.of(folder)).levels) <= 9
    assert not re.search(r"\b(nan|inf|None)\b", pages.html(folder).replace("value = None", ""))


@pytest.mark.parametrize(
    ("values", "ending", "said"),
    [
        ([1, 2], "dev_only", "no hold-out confirms"),
        ([1, 2], "inconclusive", "), unconfirmed"),  # a clear gain, such as one that breaks a bound
        ([1, 1], "no_gain", "no change was kept in 1 attempt"),
        ([1.00001, 1.00002], "confirmed", "from 1.00001 to 1.00002"),
    ],
)
def test_the_headline_claims_no_more_than_the_outcome(tmp_path, values, ending, said):
    assert said in Report.of(recorded(tmp_path / "run", values, ending=ending)).headline


def test_the_headline_blames_noise_where_the_interval_holds_zero(tmp_path):
    folder = recorded(tmp_path / "run", [1, 2], ending="inconclusive", spread=2)
    assert "cannot be told from noise" in Report.of(folder).headline


def test_a_killed_run_is_read_from_its_journal(tmp_path):
    folder = recorded(tmp_path / "run", [1, 2], ending=None)
    journal = Journal(folder / "journal.jsonl")
    journal.append(Targeted(iteration=2, target={"id": "t", "title": "cut short"}))
    journal.close()
    with (folder / "journal.jsonl").open("a") as file:
        file.write('{"kind": "prop')
    (folder / "summary.json").write_text("{")
    shutil.rmtree(folder / "clone.git")
    page = pages.html(folder)
    assert all(words in page for words in (">killed<", ">undecided<", "cut short", "The diff is no longer"))


def test_a_large_diff_is_cut_and_counted(tmp_path):
    folder = recorded(tmp_path / "run", [1, 2], words="++ line\n" * 20_000)
    diff = diffs.read(folder, Report.of(folder).history)["1"]
    assert (diff.added, diff.removed) == (2, 2)
    folder = recorded(tmp_path / "other", [1, 2], words="x" * 100_000)
    diff = diffs.read(folder, Report.of(folder).history)["1"]
    assert len(diff.text) < 200 and diff.left_out == 3
    assert "3 more lines left out" in pages.html(folder)
