"""Checkpoints in a real PostgreSQL cluster, which the fixture starts."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver

import hillgraph
from hillgraph.runtime.journal import runs
from tests.graph.kit import countdown, free_port
from tests.kit import statuses

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("postgres")]
PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


@pytest.fixture(scope="module")
def cluster():
    if not (PROGRAMS and (PROGRAMS / "initdb").exists()):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "Debian's postgresql is not installed"
        )
    user, port = "postgres" if os.getuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users

        def run(program, *args):
            subprocess.run([PROGRAMS / program, "-D", "data", *args], cwd=folder, user=user, check=True)

        if user:
            shutil.chown(folder, user)
        run("initdb", "--username=test", "--auth=trust", "--no-sync", "--encoding=UTF8", "--no-locale")
        run("pg_ctl", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k {folder}", "start")
        try:
            yield f"postgresql://test@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def test_the_cli_checkpoints_a_question_and_its_answer(cluster, repo, cli, monkeypatch):
    monkeypatch.setenv("HILLGRAPH_POSTGRES_URL", cluster)
    root = repo(countdown(max_iterations=1, approval={"every_accept": True}))
    waiting = json.loads(cli(root, "run", "--json").stdout)
    thread = {"configurable": {"thread_id": waiting["run"]}}
    with PostgresSaver.from_conn_string(cluster) as saver:
        graph = hillgraph.build_graph(checkpointer=saver)
        assert graph.get_state(thread).next == ("amend",)
        assert cli(root, "answer", "accept").returncode == 0
        assert graph.get_state(thread).values["summary"]["outcome"] == "confirmed"
    assert not list(Path(waiting["run_dir"]).glob("checkpoints*"))


def test_a_connection_dropped_while_the_agent_works_is_replaced(cluster, repo, monkeypatch, no_sandbox):
    monkeypatch.setenv("HILLGRAPH_POSTGRES_URL", f"{cluster}?application_name=dropped")
    drop = "select pg_terminate_backend(pid, 5000) from pg_stat_activity where application_name = 'dropped'"
    agent = f'{PROGRAMS}/psql {cluster} -Atc "{drop}" | grep -q t && sed -i 1d lines.py'
    summary = hillgraph.run(repo(countdown(agent=agent, max_iterations=1)))
    assert statuses(summary) == ["accepted"]
    with psycopg.connect(cluster) as database:
        count = database.execute("select count(*) from checkpoints where thread_id = %s", [summary["run"]])
        assert count.fetchone()[0] > 15


@pytest.mark.parametrize("url", ["postgresql://me:hunter2@127.0.0.1:{port}/db", "postgres:/me:hunter2@host"])
def test_an_unusable_url_is_named_without_its_password(repo, monkeypatch, url):
    monkeypatch.setenv("HILLGRAPH_POSTGRES_URL", url.format(port=free_port()))
    root = repo(countdown())
    with pytest.raises(hillgraph.InputError, match="HILLGRAPH_POSTGRES_URL") as refusal:
        hillgraph.run(root)
    assert "hunter2" not in str(refusal.value) and not list(runs.runs_folder(root).iterdir())
