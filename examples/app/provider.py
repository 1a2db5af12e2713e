"""Lets `promptfoo eval` run the app. hillgraph does not need it."""

from app import graph


def call_api(prompt, options, context):
    return {"output": graph.invoke({"message": prompt})["team"]}
