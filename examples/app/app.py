"""A shop's support desk in two steps: note what a message is about, then choose a team for it."""

import os
from pathlib import Path
from typing import TypedDict

import yaml
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph

NOTE_PROMPT = """\
A customer wrote to a shop. Say in a few words what they want.

Message: {message}
"""
ROUTE = ChatPromptTemplate(yaml.safe_load(Path(__file__).with_name("route_prompt.yaml").read_text()))

model = ChatOpenAI(model=os.environ.get("DESK_MODEL", "gpt-4.1-mini"), temperature=0, max_tokens=12)


class Routed(TypedDict):
    team: str


class Ticket(Routed):
    message: str
    note: str


def note(ticket: Ticket) -> dict:
    return {"note": model.invoke(NOTE_PROMPT.format(message=ticket["message"])).text}


def route(ticket: Ticket) -> dict:
    return {"team": (ROUTE | model).invoke(ticket).text.strip().rstrip(".").lower()}


steps = StateGraph(Ticket, output_schema=Routed).add_sequence([note, route])
graph = steps.add_edge(START, "note").compile()
