"""The same harness without `await`, for scripts, notebooks and threaded servers. Any thread may use it.

It has a thread with an event loop, on which `async def` tools run.
"""

import asyncio
import functools
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from typing import Any, Concatenate, Generic, ParamSpec

from typing_extensions import Self, TypeVar, Unpack

from . import _handles, _harness, _native
from ._values import Json
from .errors import AbideError, Closed, Invalid
from .events import Event
from .options import InputOptions, Settings

P = ParamSpec("P")
T = TypeVar("T", default=Any)


class _Loop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._lock = threading.Lock()
        self._is_open = True
        self._thread = threading.Thread(target=self._serve, name="abide", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        self._loop.run_forever()
        for task in (tasks := asyncio.all_tasks(self._loop)):
            task.cancel()
        if tasks:
            self._loop.run_until_complete(asyncio.wait(tasks, timeout=1))
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()

    def wait(self, begin: Callable[[], Awaitable[T]]) -> T:
        async def work() -> T:
            return await begin()

        if _native.is_forked():
            raise AbideError(_native.FORKED)
        if threading.current_thread() is self._thread:
            raise Invalid(
                "an `async def` cannot wait for the blocking harness; use call.conversation, or a plain `def`"
            )
        with self._lock:
            if not self._is_open:
                raise Closed("the harness is closed")
            result = asyncio.run_coroutine_threadsafe(work(), self._loop)
        try:
            return result.result()
        finally:
            # After Ctrl-C.
            result.cancel()

    def iterate(self, items: AsyncIterator[T]) -> Iterator[T]:
        while (item := self.wait(lambda: anext(items, None))) is not None:
            yield item

    def end(self) -> None:
        with self._lock:
            if self._is_open:
                self._loop.call_soon_threadsafe(self._loop.stop)
            self._is_open = False
        self._thread.join()


class _Handle(Generic[T]):
    def __init__(self, loop: _Loop, inner: T) -> None:
        self._loop = loop
        self._inner = inner


def _blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def wait(self: _Handle[Any], /, *values: P.args, **named: P.kwargs) -> T:
        return self._loop.wait(lambda: method(self._inner, *values, **named))

    return wait


class Submission(_Handle[_handles.Submission[Any]]):
    """See `abide.Submission`."""

    @property
    def id(self) -> str:
        return self._inner.id

    answer = _blocking(_handles.Submission[Any].answer)
    withdraw = _blocking(_handles.Submission[Any].withdraw)


class Conversation(_Handle[_handles.Conversation]):
    """See `abide.Conversation`."""

    @property
    def id(self) -> str:
        return self._inner.id

    def submit(self, text: str, *, output: Any = None, **options: Unpack[InputOptions]) -> Submission:
        return Submission(self._loop, self._loop.wait(lambda: self._inner.submit(text, output=output, **options)))

    def steer(self, text: str, **options: Unpack[InputOptions]) -> Submission:
        return Submission(self._loop, self._loop.wait(lambda: self._inner.steer(text, **options)))

    def continue_run(self) -> Submission:
        return Submission(self._loop, self._loop.wait(self._inner.continue_run))

    def fork(self, at: str, *, name: str | None = None, dependant: bool = False) -> "Conversation":
        return Conversation(self._loop, self._loop.wait(lambda: self._inner.fork(at, name=name, dependant=dependant)))

    def stream(self, text: str, *, output: Any = None, **options: Unpack[InputOptions]) -> Iterator[Event]:
        return self._loop.iterate(self._inner.stream(text, output=output, **options))

    def events(self) -> Iterator[Event]:
        return self._loop.iterate(self._loop.wait(self._inner.events))

    ask = _blocking(_handles.Conversation.ask)
    note = _blocking(_handles.Conversation.note)
    start = _blocking(_handles.Conversation.start)
    abort = _blocking(_handles.Conversation.abort)
    reset = _blocking(_handles.Conversation.reset)
    compact = _blocking(_handles.Conversation.compact)
    settings = _blocking(_handles.Conversation.settings)
    rename = _blocking(_handles.Conversation.rename)
    archive = _blocking(_handles.Conversation.archive)
    markdown = _blocking(_handles.Conversation.markdown)
    configure = _blocking(_handles.Conversation.configure)
    share = _blocking(_handles.Conversation.share)
    permissions = _blocking(_handles.Conversation.permissions)
    approvals = _blocking(_handles.Conversation.approvals)
    questions = _blocking(_handles.Conversation.questions)
    entries = _blocking(_handles.Conversation.entries)
    usage = _blocking(_handles.Conversation.usage)
    idle = _blocking(_handles.Conversation.idle)
    diagnose = _blocking(_handles.Conversation.diagnose)
    erase = _blocking(_handles.Conversation.erase)
    erase_entry = _blocking(_handles.Conversation.erase_entry)
    read = _blocking(_handles.Conversation.read)
    update = _blocking(_handles.Conversation.update)
    commit = _blocking(_handles.Conversation.commit)


class Harness(_Handle[_harness.Harness]):
    """See `abide.Harness`."""

    def conversation(
        self, name: str | None = None, *, shared: bool = False, **settings: Unpack[Settings]
    ) -> Conversation:
        return Conversation(
            self._loop, self._loop.wait(lambda: self._inner.conversation(name, shared=shared, **settings))
        )

    def find(self, name: str) -> Conversation:
        return Conversation(self._loop, self._loop.wait(lambda: self._inner.find(name)))

    def conversation_by_id(self, id: str) -> Conversation:
        return Conversation(self._loop, self._inner.conversation_by_id(id))

    def submission(self, id: str, *, output: type[Any] | Json | None = None) -> Submission:
        return Submission(self._loop, self._inner.submission(id, output=output))

    def close(self, *, grace: float | None = None) -> None:
        if _native.is_forked():
            return
        try:
            self._loop.wait(lambda: self._inner.close(grace=grace))
        except Closed:
            pass
        finally:
            self._loop.end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    conversations = _blocking(_harness.Harness.conversations)
    approve = _blocking(_harness.Harness.approve)
    deny = _blocking(_harness.Harness.deny)
    respond = _blocking(_harness.Harness.respond)
    signal = _blocking(_harness.Harness.signal)
    abort_task = _blocking(_harness.Harness.abort_task)
    wait_for = _blocking(_harness.Harness.wait_for)
    attention = _blocking(_harness.Harness.attention)
    dismiss = _blocking(_harness.Harness.dismiss)
    search = _blocking(_harness.Harness.search)
    usage = _blocking(_harness.Harness.usage)
    inspect = _blocking(_harness.Harness.inspect)
    quiet = _blocking(_harness.Harness.quiet)
    read = _blocking(_harness.Harness.read)
    update = _blocking(_harness.Harness.update)
    commit = _blocking(_harness.Harness.commit)


def open(store: str | os.PathLike[str], **options: Unpack[_harness.Options]) -> Harness:
    """See `abide.open`."""
    loop = _Loop()
    try:
        return Harness(loop, loop.wait(lambda: _harness.open(store, **options)))
    except BaseException:
        loop.end()
        raise
