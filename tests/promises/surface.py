"""Describe the installed hillgraph's public surface, and say what a later description has lost."""

import dataclasses
import enum
import inspect
import json
import pkgutil
import sys
import tomllib
import typing
from pathlib import Path
from unittest import mock

import typer
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

import hillgraph
from hillgraph.jobs import protocol
from tests.promises.stored import keys, make_repo

_BUILT_BY_JOBS = (
    "Policy Setting Trial Document Brief Command Chat Call Comparison Rules "
    "Attempt Card Check Output Question Scorecard Stop Target Verdict"
)
_SHORTHANDS = {
    "Job": "Metric",
    "maxIterations": 3,
    "scope": "src/**",
    "metric": "sh bench.sh",
    "guard": "sh test.sh",
    "contract": "docs/plan.md",
    "agent": "sh agent.sh",
    "models": "openai:small",
    "harness": {"sealed": "tests/"},
    "explore": {"providers": ["web_search"]},
    "workspace": {"env": ["TOKEN"]},
    "prompt": {
        "candidate": "prompt.txt",
        "validator": "checks.py:valid",
        "dimensions": ["exact"],
        "hard_checks": ["contains"],
        "operators": ["add_constraint"],
        "stages": [{"name": "first", "gates": ["recall >= 7"]}],
    },
}


def lost(old, new, path=""):
    """A dict or a list may gain members, and all else must stay. What is demanded of callers may not grow."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{path}/{key} is gone" for key in old if key not in new]
        return gone + [
            line for key in old if key in new for line in lost(old[key], new[key], f"{path}/{key}")
        ]
    if path.endswith("/(demands)"):
        return [f"{path} has gained {item}" for item in new if item not in old]
    if isinstance(old, list) and isinstance(new, list):
        return [f"{path} has lost {item}" for item in old if item not in new]
    if "/(range)/" in path and (new <= old if path.endswith("inimum") else new >= old):
        return []
    return [] if old == new else [f"{path} was {old!r}, and is {new!r}"]


def entry_point(checkout):
    project = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]
    return pkgutil.resolve_name(project["scripts"]["hillgraph"])


def _plain(value):
    """As text, so that it is compared whole. An empty tuple serves a caller as an empty list does."""
    return json.dumps(value, default=lambda other: dict(other) if hasattr(other, "keys") else repr(other))


def _literals(annotation):
    if isinstance(annotation, enum.EnumType):
        return [member.value for member in annotation]
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [value for part in typing.get_args(annotation) for value in _literals(part)]


def _signature(function):
    found = {"(demands)": []}
    for place, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        facts = found[name] = [f"takes {value}" for value in _literals(parameter.annotation)]
        facts += [f"place {place}"] * (parameter.kind <= parameter.VAR_POSITIONAL)
        facts += ["by name"] * (parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY))
        if parameter.default is not parameter.empty:
            facts.append(f"default {_plain(_default(function, name, parameter.default))}")
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            found["(demands)"].append(name)
    return found


def _default(owner, name, shown):
    fields = getattr(owner, "__dataclass_fields__", None) or getattr(owner, "model_fields", {})
    factory = getattr(fields.get(name), "default_factory", None)
    return factory() if factory not in (None, dataclasses.MISSING) else shown


def _members(thing):
    """Attributes and methods, apart from those of every pydantic model."""
    fields = [*getattr(thing, "__dataclass_fields__", ()), *getattr(thing, "__pydantic_fields__", ())]
    kind = thing if isinstance(thing, type) else type(thing)
    inherited, found = dir(BaseModel) if issubclass(kind, BaseModel) else (), {}
    for name in sorted({*dir(thing)} - {*inherited} | {*fields}):
        if not name.startswith("_"):
            member = getattr(kind, name, None)
            found[name] = _signature(member) if inspect.isfunction(member) else {}
    return found


def _python():
    found = {name: getattr(hillgraph, name) for name in hillgraph.__all__}
    described = {name: _signature(f) if inspect.isfunction(f) else {} for name, f in found.items()}
    return described | {"InputError": [base.__name__ for base in hillgraph.InputError.__mro__]}


def _is_ours(name):
    """Not what the module only borrows from the standard library, such as `Path`."""
    value = getattr(protocol, name)
    home = getattr(value, "__module__", "")
    return not name.startswith("_") and (home.startswith("hillgraph") or bool(typing.get_args(value)))


def _protocol():
    job = _members(protocol.Job) | {"__init__": _signature(protocol.Job.__init__)}
    # A user's override is called with every parameter, so not even an optional one may be added.
    hooks = {name: " ".join(found) for name, found in job.items() if found}
    classes = {name: getattr(protocol, name, None) for name in _BUILT_BY_JOBS.split()}
    return {
        "names": sorted(filter(_is_ours, dir(protocol))),
        "__all__": list(protocol.__all__),
        "literals": {name: _literals(getattr(protocol, name, None)) for name in ("Purpose", "Split")},
        "Job": job | {"(demands)": sorted(protocol.Job.__abstractmethods__), "(overridden)": hooks},
        **{name: _members(kind) | {"()": _signature(kind)} for name, kind in classes.items() if kind},
    }


def _commands(checkout):
    with mock.patch.object(typer.Typer, "__call__", autospec=True) as called:
        entry_point(checkout)()
    found = {}
    for name, command in typer.main.get_command(called.call_args.args[0]).commands.items():
        described = found[name] = {"(demands)": []}
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        hints = typing.get_type_hints(inspect.unwrap(command.callback))
        for p in command.params:
            spellings = [f"argument {arguments.index(p)}"] if p in arguments else p.opts + p.secondary_opts
            facts = [f"takes {choice}" for choice in _literals(hints.get(p.name))]
            facts += ["flag" if getattr(p, "is_flag", False) else "value"]
            facts += ["many"] * (p.multiple or p.nargs == -1)
            facts += [f"default {_plain(p.default)}"] * (not p.required and p.default is not None)
            described |= dict.fromkeys(spellings, facts)
            described["(demands)"] += spellings[:1] * p.required
    return found


def _schema(whole):
    """By dotted key: the types, values and default of each, its range, and what it must hold."""
    found = {}

    def visit(node, path):
        entry = found.setdefault(path or "(top)", {"facts": []})
        if "default" in node and not isinstance(node["default"], dict):
            entry["facts"].append(f"default {_plain(node['default'])}")
        if "$ref" in node:
            node = whole["$defs"][node["$ref"].rpartition("/")[2]]
        values = node.get("enum", [node["const"]] if "const" in node else [])
        entry["facts"] += [f"takes {value}" for value in values]
        if "type" in node and not values:
            entry["facts"].append(node["type"])
        if node.get("type") in ("integer", "number"):
            entry["(range)"] = _range(node)
        if "properties" in node:
            entry["(demands)"] = node.get("required", [])
        for option in node.get("anyOf", ()):
            visit(option, path)
        if "items" in node:
            visit(node["items"], f"{path}[]")
        for name, child in node.get("properties", {}).items():
            visit(child, f"{path}.{name}".lstrip("."))

    visit(whole, "")
    return found


def _range(node):
    least = node.get("minimum", node.get("exclusiveMinimum", -1e99) + 1e-9)
    most = node.get("maximum", node.get("exclusiveMaximum", 1e99) - 1e-9)
    return {"minimum": least, "maximum": most}


def _config():
    spelt = hillgraph.Config.model_validate(_SHORTHANDS).model_dump(mode="json", exclude_unset=True)
    return {"keys": _schema(hillgraph.Config.model_json_schema()), "shorthands": spelt}


def _server(checkout):
    manifest = json.loads((checkout / "langgraph.json").read_text())
    paths = {
        name: each["path"] if isinstance(each, dict) else each for name, each in manifest["graphs"].items()
    }
    graphs = {name: pkgutil.resolve_name(path) for name, path in paths.items()}
    return {
        "app": callable(pkgutil.resolve_name(manifest["http"]["app"])),
        "state": sorted({"target", "evidence", "change", "verdict"} & set(graphs["hillgraph"].channels)),
        **{
            name: {
                "input": _schema(graph.get_input_jsonschema()),
                "output": list(graph.get_output_jsonschema()["properties"]),
                "nodes": sorted({*graph.get_graph().nodes, *graph.get_graph(xray=True).nodes}),
            }
            for name, graph in graphs.items()
        },
    }


def _spy(seen):
    """A job that notes what it is handed. Some of those classes have no public name."""

    class Spy(protocol.Job):
        policy = protocol.Policy(holdout=True, baseline_rounds=1)

        def next(self, tree, history):
            return protocol.Target(id="n", title="Raise it")

        def brief(self, tree, attempt, history):
            return protocol.Brief("Raise it.")

        def validate(self, before, after, attempt, history):
            seen.update(Tree=_members(after), Entry=_members(before.changes(after)[0]))

        def units(self, trial, outputs):
            return [protocol.Call("n", self.read)]

        def read(self, bench):
            seen["Bench"] = [name for name in ("path", "shell", "serving", "agent") if hasattr(bench, name)]
            return bench.shell("cat n.txt")

        def score(self, trial, outputs):
            return protocol.Scorecard(value=float(outputs["n"].text))

        def closing(self, history):
            if not history.answers:
                return ""
            [attempt], [answer] = history.attempts, history.answers
            handed = {
                "Change": attempt.change,
                "Gain": attempt.gain,
                "Answer": answer,
                "Usage": history.spent,
            }
            seen.update({name: _members(value) for name, value in handed.items()})
            seen.update(History=_members(history), started=sorted(history.started), Job=sorted(vars(self)))
            return "Done."

    return Spy


def _running(root):
    """The shapes that only a run shows."""
    config = {"scope": ["n.txt"], "agent": "echo 2 > n.txt", "max_iterations": 1}
    repo, handed, events = make_repo(root / "spied", {"n.txt": "1\n"}), {}, {}
    job, thread = _spy(handed), {"configurable": {"thread_id": "one"}}
    graph = hillgraph.build_graph(job=job, checkpointer=InMemorySaver())

    def stream(given):
        for mode, chunk in graph.stream(given, thread, stream_mode=["custom", "updates"]):
            if mode == "custom":
                events[chunk["event"]] = sorted({*events.get(chunk["event"], ()), *keys(chunk)})
            else:
                last = chunk
        return last

    asking = {"repo": str(repo), "config": config | {"approval": {"every_accept": True}}}
    [interrupt] = stream(asking)["__interrupt__"]
    summary = stream(Command(resume={"decisions": [{"type": "approve"}]}))["report"]["summary"]
    tool = hillgraph.as_tool(repo, config=config, job=job)
    return {
        "handed to a job": handed,
        "events": events,
        "interrupt": keys(interrupt.value),
        "summary": keys(summary),
        "dry run": keys(hillgraph.run(repo, config=config, job=job, dry_run=True)),
        "tool": {"input": list(tool.args), "output": keys(json.loads(tool.invoke({"max_iterations": 0})))},
    }


PARTS = {
    "hillgraph": lambda checkout, root: _python(),
    "protocol": lambda checkout, root: _protocol(),
    "commands": lambda checkout, root: _commands(checkout),
    "config": lambda checkout, root: _config(),
    "server": lambda checkout, root: _server(checkout),
    "running": lambda checkout, root: _running(root),
}

if __name__ == "__main__":
    print(json.dumps({name: describe(*map(Path, sys.argv[1:])) for name, describe in PARTS.items()}))
