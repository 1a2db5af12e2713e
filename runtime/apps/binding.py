"""Give a user's function what its parameters' names ask for. Like `serve.py`, it runs in their Python."""

from __future__ import annotations

import inspect
import uuid
from types import SimpleNamespace
from typing import Any

# What scorers call each of a case's three values. A name like `answer` could mean two, so it is not here.
SCORER = {
    "output": "outputs reply response actual actual_output completion prediction predicted pred y_pred",
    "expected": "reference_outputs reference reference_output expected_output expected_answer ideal gold "
    "ground_truth y_true",
    "input": "inputs question query",
}
TASK = {"prompt": "prompts candidate system system_prompt instructions", "input": "inputs question query"}


def _is_blank(default: Any) -> bool:
    """A parameter with a default of its own, such as a threshold, is an option."""
    return default is inspect.Parameter.empty or default is None or (isinstance(default, str) and not default)


def by_name(function: Any, values: dict[str, Any], synonyms: dict[str, str]) -> Any:
    """Call it. A parameter gets what its name says, or else the next of the `synonyms` that is left."""
    roles = {name: role for role, others in synonyms.items() for name in (role, *others.split())}
    parameters = inspect.signature(function).parameters
    left = [role for role in synonyms if role not in map(roles.get, parameters)]
    is_positional = len(parameters) >= len(synonyms)  # with fewer, there is no telling which are meant
    args, named = [], {}
    for name, one in parameters.items():
        if one.kind == one.VAR_POSITIONAL:
            args += [values[role] for role in left]
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            continue
        if name in values or name in roles:
            value = values[name if name in values else roles[name]]
        elif left and is_positional and one.kind != one.KEYWORD_ONLY and _is_blank(one.default):
            value = values[left.pop(0)]
        elif (value := one.default) is one.empty:
            raise TypeError(f"nothing fills its parameter `{name}`. Name each one of: {', '.join(values)}.")
        if one.kind == one.KEYWORD_ONLY:
            named[name] = value
        else:
            args.append(value)
    return function(*args, **named)


def call_scorer(function: Any, values: Any) -> Any:
    """A list goes by position. A LangSmith evaluator gets what `evaluate` would give it."""
    if isinstance(values, list):
        return function(*values)
    outputs = values["outputs"]
    messages = outputs.get("messages") if isinstance(outputs, dict) else None
    if isinstance(messages, list) and all(isinstance(one, dict) and "type" in one for one in messages):
        from langchain_core.messages import convert_to_messages

        outputs = {**outputs, "messages": convert_to_messages(messages)}
    common = {"id": uuid.uuid4(), "inputs": values["inputs"], "metadata": values["data"].get("metadata", {})}
    run = SimpleNamespace(**common, outputs=outputs, error=None, session_id=None)
    example = SimpleNamespace(**common, outputs=values["reference_outputs"], attachments={})
    more = {"outputs": outputs, "run": run, "root_run": run, "example": example, "attachments": {}}
    if hasattr(function, "evaluate_run"):
        return function.evaluate_run(run, example)
    return by_name(function, {**values, **more}, SCORER)


def call_function(app: Any, given: Any, is_lone: bool) -> Any:
    parameters = inspect.signature(app).parameters
    if isinstance(given, dict) and parameters:
        if given.keys() <= parameters.keys():
            return app(**given)
        first = next(iter(parameters.values()))
        if first.kind == first.VAR_KEYWORD:
            return app(**given)
        is_open = first.annotation is first.empty and first.name not in ("inputs", "state", "vars")
        if is_lone and (is_open or first.annotation in (str, "str")):
            return app(*given.values())
    return app(given)
