"""hillgraph as one node of your own graph. It reads `repo` from your state, and writes `summary`."""

from typing import TypedDict

from langgraph.graph import START, StateGraph

import hillgraph


class State(TypedDict):
    repo: str
    summary: dict
    news: str


def announce(state: State):
    return {"news": "{baseline:g} -> {final:g} on {branch}".format(**state["summary"])}


def nightly(model=None, checkpointer=None):
    improve = hillgraph.build_graph(model=model)
    graph = StateGraph(State).add_sequence([("improve", improve), announce]).add_edge(START, "improve")
    return graph.compile(checkpointer=checkpointer)


if __name__ == "__main__":
    print(nightly().invoke({"repo": "."})["news"])
