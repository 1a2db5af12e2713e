"""Chat messages inside a case, as OpenAI and LangChain write them."""

from typing import Any

from hillgraph.cases.cells import as_text, cell
from hillgraph.runtime.apps.tracing import calls_of, said
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.units import Message

ROLES = {"system": "system", "user": "user", "assistant": "assistant"}
ROLES |= {"developer": "system", "human": "user", "ai": "assistant", "tool": "user"}


def messages_in(value: Any) -> list[tuple[str, dict[str, Any]]]:
    """The role and the fields of each of a list of messages. Any other value has none."""
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return []
    found = []
    for item in value:  # LangChain stores a message's fields under `data` or `kwargs`
        body = next((one for key in ("data", "kwargs") if isinstance(one := cell(item, key), dict)), item)
        role = cell(item, "role") or cell(body, "type") or cell(item, "type") or ""
        found.append((str(role).strip().lower(), body))
    is_chat = any(role in ROLES and (cell(body, "content") or calls_of(body)) for role, body in found)
    return found if is_chat else []


def calls_in(value: Any) -> list[dict[str, Any]]:
    """The tool calls in a list of messages, or in an object's `messages`."""
    listed = cell(value, "messages") or [value] if isinstance(value, dict) else value
    return [call for _, body in messages_in(listed) for call in calls_of(body)]


def turns_in(value: Any, where: str) -> list[Message]:
    """A list of messages as text, with tool calls and results in words."""
    turns = []
    for role, body in messages_in(value):
        if not role:
            raise InputError(f"{where}: a message has no `role`. Give it system, user, assistant or tool.")
        if role not in ROLES:
            raise InputError(f"{where}: a message with the role `{role}` is not supported. Remove it.")
        if role == "tool" and not calls_in(value):
            raise InputError(f"{where}: a message with the role `tool` answers no call. Add the call.")
        calls, content = calls_of(body), cell(body, "content")
        if role == "tool":
            content = [{"type": "tool_result", "content": content}]
        text = "" if calls and content is None else _content(content, where)
        turns.append({"role": ROLES[role], "content": said({"content": text, "tool_calls": calls})})
    return turns


def _content(content: Any, where: str) -> str:
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if (kind := cell(part, "type") or type(part).__name__) == "tool_result":
            texts.append(f"(the tool's result) {as_text(cell(part, 'content'))}")
        elif isinstance(text := part if isinstance(part, str) else cell(part, "text"), str):
            texts.append(text)
        elif kind not in ("tool_use", "thinking", "reasoning"):
            raise InputError(f"{where}: a message's `{kind}` content is not supported. Give it text.")
    return "\n".join(texts)
