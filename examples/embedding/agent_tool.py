"""An agent that can start a run. You fix the repository and its commands; the model supplies no shell."""

import sys

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import hillgraph

tool = hillgraph.as_tool(".", "hillgraph.yaml", config={"approval": {"every_accept": True}})
agent = create_agent(sys.argv[1], [tool], checkpointer=InMemorySaver())  # such as openai:NAME
thread = {"configurable": {"thread_id": "tonight"}}

result = agent.invoke({"messages": "Improve the repository, and tell me how it went."}, thread)
while "__interrupt__" in result:
    question = result["__interrupt__"][0].value["action_requests"][0]["description"]
    decision = "approve" if input(f"{question} Keep it? [y/N] ") == "y" else "reject"
    result = agent.invoke(Command(resume={"decisions": [{"type": decision}]}), thread)
print(result["messages"][-1].text)
