"""Work that its caller may walk away from, and work that must not see its caller's context."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from hillgraph.runtime import logs

T = TypeVar("T")


def isolated(work: Callable[[], T]) -> T:
    """Out of reach of the graph's thread, store and checkpoints, which LangGraph finds in the context."""
    context = contextvars.Context()
    context.run(logs.current.set, logs.current.get())
    return context.run(work)


def in_background(work: Callable[[], T]) -> Future[T]:
    """Run in a thread of its own. Unlike a pool's, it never queues and never holds up the process's exit."""
    done: Future[T] = Future()

    def carry() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    done.set_running_or_notify_cancel()
    threading.Thread(target=contextvars.copy_context().run, args=[carry], daemon=True).start()
    return done
