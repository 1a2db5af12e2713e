"""What a worker can be asked to do. No unit has a field for the expected answer, so none can leak it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from pydantic import BaseModel

from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.journal.values import FailedStage, Output
from hillgraph.runtime.settings import Actor

Message = dict[str, str]  # `role` and `content`
HOSTED = "<python>:"  # opens the name of a function that the program around the graph has passed in


@dataclass(frozen=True)
class Command:
    """A shell command in a disposable checkout."""

    id: str
    command: str
    stdin: str = ""
    tree: Tree | None = None  # in place of the tree that is measured
    parallel: bool = False  # never for a timed command
    keep: int = 2**20  # characters of each stream that the journal keeps, from both ends
    pick: Callable[[str], str] | None = None  # finds the line that matters, before the middle is dropped
    timeout: float | None = None  # in place of `timeout_seconds`
    tries: int = 1  # for a command that is not timed, and whose failure is no answer
    # What a failure inside a pipeline means. It fails a `check`, and is ignored in a `plain` command.
    # A `guard` or a `number` may fail as it did at the baseline, which the graph puts in `usual`.
    kind: Literal["plain", "check", "guard", "number"] = "check"
    usual: Sequence[FailedStage] | None = None
    # Counts what is newly wrong. With this, or as a `guard`, a command that fails is tried for flakiness.
    faults: Callable[[Output], int] | None = None


@dataclass(frozen=True)
class Chat:
    """One isolated request to a role's chat model, or to its command (which sees no hidden path)."""

    id: str
    messages: list[Message]
    role: str = "worker"
    actor: Actor | None = None  # in place of the role's own
    schema: dict[str, Any] | None = None  # enforced where the model can; ask for it in the messages too
    temperature: float | None = None
    max_tokens: int | None = None
    parallel: bool = True


@dataclass(frozen=True)
class Invoke:
    """One call of the user's own app, or of a scorer that may call models. It sees no hidden path."""

    id: str
    app: str  # `file.py:name`, `module:name`, or a name that starts with `HOSTED`
    input: Any
    role: Literal["worker", "scorer"] = "worker"
    folder: str = ""  # that it runs in
    parallel: bool = True


class File(NamedTuple):
    data: bytes
    executable: bool = False


@dataclass(frozen=True)
class Task:
    """Work for the worker, in a fresh directory that holds `files` alone. Its output's text is a `Work`."""

    id: str
    files: Mapping[str, File]
    prompt: str  # for an agent, or a model with tools
    messages: list[Message]  # for a model that can only read and reply
    checks: Sequence[str]  # run there once the worker is gone, with its reply as their input
    helpers: Mapping[str, File]  # for the checks alone, in $HILLGRAPH_EVALS
    parallel: bool = True


class Work(BaseModel):
    reply: str
    made: dict[str, str] = {}  # the files that are new, changed or gone, shortened
    checks: list[Output] = []


class Bench(Protocol):
    """A disposable checkout of the tree that is measured. It is laid out only if it is used."""

    @property
    def path(self) -> Path: ...

    def visible(self) -> Path:
        """The same files without the hidden paths, for a model to read."""

    def shell(self, command: str, stdin: str = "") -> Output:
        """Run measured code: sandboxed, without our keys, within `timeout_seconds`."""

    def serving(self, command: str) -> Any:
        """A context manager that runs measured code in the background until it is left."""

    def agent(self, role: str, prompt: str) -> str:
        """Run a role's agent command on the visible files, read-only, for its reply. Raises `CallFailed`."""


@dataclass(frozen=True)
class Call:
    """The job's own Python, such as a scorer or a reviewer. `CallFailed` becomes the output's error."""

    id: str
    function: Callable[[Bench], Output]
    parallel: bool = False


Unit = Command | Chat | Call | Invoke | Task
