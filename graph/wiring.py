"""The graph. Each node names its own route; this table says where the routes lead."""

from collections.abc import Callable
from functools import partial
from typing import Any

from langgraph.graph import END, START, StateGraph
from langgraph.types import Checkpointer, Send

from hillgraph.engine.lifecycle.step import step, threaded
from hillgraph.engine.run.host import Host
from hillgraph.engine.run.state import Context, Input, Result, State
from hillgraph.graph.compiled import Graph
from hillgraph.nodes import lanes
from hillgraph.nodes.amend import amend
from hillgraph.nodes.baseline import baseline
from hillgraph.nodes.challenge import challenge
from hillgraph.nodes.confirm import confirm
from hillgraph.nodes.controller import controller
from hillgraph.nodes.decide import decide
from hillgraph.nodes.evaluator import evaluator
from hillgraph.nodes.explorer import explorer
from hillgraph.nodes.gate import gate
from hillgraph.nodes.lanes import claim, land, queue
from hillgraph.nodes.mutator import mutator
from hillgraph.nodes.preflight import preflight
from hillgraph.nodes.report import report
from hillgraph.nodes.settle import settle
from hillgraph.nodes.worker import SUBGRAPH, worker

# fmt: off
ROUTES: dict[Callable[..., State], dict[str, str]] = {
    controller: {"baseline": "baseline", "attempt": "explorer", "amend": "amend", "confirm": "confirm",
                 "lanes": "lane", "recheck": "worker", "block": "report", "stop": "report"},
    baseline:   {"measure": "worker", "measured": "controller", "halt": "controller"},
    explorer:   {"evidence": "mutator", "no evidence": "rollback", "halt": "controller"},
    mutator:    {"proposed": "gate", "rollback": "rollback", "give up": "controller", "halt": "controller"},
    gate:       {"measure": "worker", "rollback": "rollback", "dry run": "report", "halt": "controller"},
    evaluator:  {"measure": "worker", "rerun": "worker", "baseline": "baseline", "decide": "decide",
                 "confirm": "confirm", "halt": "controller"},
    decide:     {"accept": "accept", "rollback": "rollback", "retry": "retry", "resample": "worker",
                 "a winner": "challenge", "amend": "amend", "halt": "controller"},
    challenge:  {"decide": "decide", "confirm": "confirm", "halt": "controller"},
    confirm:    {"measure": "worker", "reopen": "controller", "finish": "report",
                 "compared": "challenge", "halt": "controller"},
    # Only lanes have these three.
    claim:      {"attempt": "explorer", "done": "controller", "halt": "controller"},
    queue:      {"its turn": "gate", "halt": "controller"},
    land:       {"accept": "accept", "merged": "gate", "conflict": "rollback", "halt": "controller"},
}
# fmt: on
_ATTEMPT: list[Callable[..., State]] = [explorer, mutator, gate, evaluator, decide, challenge]
# A lane's candidate waits its turn to be measured, and again to be accepted.
_DETOURS = {("mutator", "gate"): "queue", ("decide", "accept"): "land"}
_ENDINGS = ("accept", "rollback", "retry")  # all three are `settle`
_UNBOUNDED = {"recursion_limit": 10**9, "max_concurrency": 256}  # a run has caps of its own


def _edge(routes: dict[str, str], route: str) -> str:
    """A drawing has one edge for a pair of nodes, so routes that lead to the same node share a name."""
    return " or ".join(name for name in routes if routes[name] == routes[route])


def _route(state: State) -> str:
    return state["route"]


def _follow(routes: dict[str, str], state: State) -> str | list[Send]:
    run = {"repo": state["repo"], "run": state["run"]}
    if routes[state["route"]] == "worker":
        return [Send("worker", run | {"measurement": state["measurement"]})] * state["workers"]
    if routes[state["route"]] == "lane":
        each = run | {"until": state.get("lanes_until")}
        return [Send("lane", each | {"lane": n}) for n in range(state["lanes"])]
    return _edge(routes, state["route"])


def _add(graph: Any, nodes: list[Callable[..., State]], host: Host, then: str) -> None:
    """In a lane, a route to any node outside it ends the lane."""
    inside = {"worker", *_ENDINGS, *(node.__name__ for node in nodes)}
    for node in nodes:
        routes = ROUTES[node]
        if claim in nodes:
            routes = {name: _DETOURS.get((node.__name__, to), to) for name, to in routes.items()}
            routes = {name: to if to in inside else END for name, to in routes.items()}
        graph.add_node(node.__name__, step(node.__name__, node, host, routes))
        edges = {_edge(routes, route): to for route, to in routes.items()}
        graph.add_conditional_edges(node.__name__, partial(_follow, routes), edges)
    graph.add_node("worker", step("worker", worker, host)).add_edge("worker", "evaluator")
    for ending in _ENDINGS:
        graph.add_node(ending, step(ending, settle, host)).add_edge(ending, then)


def wire(host: Host, checkpointer: Checkpointer = None, **options: Any) -> Graph:
    """`options` are those of `StateGraph.compile`."""
    one_lane: Any = StateGraph(State).add_edge(START, "claim")
    _add(one_lane, [claim, *_ATTEMPT, queue, land], host, then="claim")
    one_lane = one_lane.compile(name="lane")

    graph: Any = StateGraph(State, Context, input_schema=Input, output_schema=Result)
    graph.add_node("preflight", threaded("preflight", partial(preflight, host=host)), input_schema=Input)
    graph.add_edge(START, "preflight")
    graph.add_conditional_edges("preflight", _route, {"open": "controller", "steered": END})
    _add(graph, [controller, baseline, *_ATTEMPT, confirm], host, then="controller")
    graph.add_node("lane", step("lane", partial(lanes.lane, one_lane.with_config(_UNBOUNDED)), host))
    graph.add_edge("lane", "controller")
    graph.add_node("amend", threaded("amend", partial(amend, host=host))).add_edge("amend", "controller")
    graph.add_node("report", step("report", report, host)).add_edge("report", END)

    compiled: Any = graph.compile(checkpointer, **{"name": "hillgraph", **options})
    # They are called through wrappers, where x-ray would not find them.
    compiled.nodes["worker"].subgraphs = one_lane.nodes["worker"].subgraphs = [SUBGRAPH]
    compiled.nodes["lane"].subgraphs = [one_lane]
    parts = vars(compiled.with_config(_UNBOUNDED))
    return Graph(**{name: part for name, part in parts.items() if not name.startswith("__")})
