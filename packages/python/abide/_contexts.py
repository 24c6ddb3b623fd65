"""What a tool, a hook, a section or a step is given."""

import asyncio
import collections
import threading
from collections.abc import Callable, Coroutine, Sequence
from datetime import datetime
from typing import Any, Literal

from typing_extensions import TypeVar, Unpack

from ._documents import Body, Reader, Writer
from ._functions import MaybeAsync, resolved
from ._handles import Conversation
from ._line import Link
from ._results import Result, read_result
from ._tasks import Move, Stage, Task, output_of, wakers
from ._values import Json, from_milliseconds, parse, schema_of, well_formed
from .errors import Invalid
from .options import Settings
from .records import Answer, Entry, Wake, _answer

T = TypeVar("T", default=Any)


class Reading(Reader):
    """What a section gets. It can only read."""

    def __init__(self, link: Link, facts: Json) -> None:
        self._link = link
        self._facts = facts
        self.conversation_id: str = facts["conversation"]
        self.shared: bool = facts["shared"]
        """Whether others than the operator can write to the conversation."""
        self.author: str | None = facts.get("author")
        """Who sent the input for whose sake this runs."""
        self.metadata: Any = facts.get("metadata")
        """What was attached to that input. The model neither sees nor chooses it."""
        self.traceparent: str | None = facts.get("traceparent")
        """The span to continue in requests to other services, if the run is traced."""

    async def _send(self, name: str, fields: object) -> Any:
        return await self._link.request({name: fields})

    @property
    def now(self) -> datetime:
        """When the function began, by the harness's clock."""
        return from_milliseconds(self._facts["now"])

    @property
    def cancelled(self) -> threading.Event:
        """It is set once the function's result is no longer wanted. A thread cannot be stopped, and should watch this."""
        assert self._link.job
        return self._link.line.cancelled_flag(self._link.job)

    def block_on(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Awaits one of this object's methods from a plain `def`."""
        if asyncio._get_running_loop() is self._link.line.loop:
            coroutine.close()
            raise Invalid("block_on would stop the event loop; use await")
        return asyncio.run_coroutine_threadsafe(coroutine, self._link.line.loop).result()


class Context(Reading, Writer):
    """What a hook gets."""

    @property
    def key(self) -> str:
        """The id of the call, turn or task. It stays the same after a crash, so it makes an idempotency key."""
        return str(self._facts["key"])

    @property
    def caller(self) -> str | None:
        """In a nested call and its hooks, the tool that made the call."""
        return self._facts.get("caller")

    @property
    def conversation(self) -> Conversation:
        """It serves until the function ends."""
        return Conversation(self._link, self.conversation_id)

    async def memo(self, key: str, make: Callable[[], MaybeAsync[Any]]) -> Any:
        """The JSON value first stored under `key` by this call, turn or task. `make` is called only if there is none."""
        known = await self._send("recall", {"key": key})
        return (known or await self._send("memo", {"key": key, "value": {"value": await resolved(make())}}))["value"]


class Worker(Context):
    async def start(self, task: Task[T], state: T) -> str:
        """Starts a task in the background, and gives its id. A call starts one for each state, however often it asks."""
        return str(await self._send("start", task._order(state)))

    async def signal(self, task: str, key: str, value: object = None) -> bool:
        """Signals a task of the application's in this conversation, and says whether that was delivered."""
        return bool(await self._send("signal", {"task": task, "key": key, "value": value}))

    async def cancel(self, task: str) -> None:
        """Aborts a task of the application's in this conversation."""
        await self._send("cancel", {"task": task})


class Call(Worker):
    """A running call of a tool."""

    @property
    def wake(self) -> Wake | None:
        """What woke it, if it runs again after `sleep`."""
        return Wake(**self._facts["wake"]) if "wake" in self._facts else None

    @property
    def state(self) -> Any:
        """What it gave to `sleep`, as JSON."""
        return self._facts.get("state")

    def write(self, text: str) -> None:
        """Streams output, which watchers see at once. It is the result unless the tool returns another."""
        self._link.line.send({"write": {"job": self._link.job, "text": well_formed(text)}})

    async def invoke(self, key: str, tool: str, arguments: Json | None = None) -> Result:
        """Calls another tool, with its checks, approval and hooks. If this call runs again, `key` finds the first result.

        A call that fails does not raise, but has `is_error`.
        """
        return read_result(await self._send("invoke", {"key": key, "tool": tool, "arguments": arguments or {}}))

    async def subagent(self, key: str, **settings: Unpack[Settings]) -> Conversation:
        """A conversation that belongs to this call and has no more rights than this one. `key` finds it again."""
        return Conversation(self._link, await self._send("subagent", {"key": key, "settings": settings}))

    async def ask_person(self, key: str, message: str, form: type[T] | Json | None = None) -> T | None:
        """Asks a person, and gives the filled form, or `True` if there is none. It gives `None` if they decline.

        The call is cancelled here while it waits, through any restart, and then runs again from the top.
        """
        response = await self._send("question", {"key": key, "message": message, "schema": schema_of(form)})
        if response is None:
            line, job = self._link.line, self._link.job
            assert job
            line.finish(job, {"park": {"question": key}})
            line.cancel(job)
            # The cancellation arrives here, unless this is another task or a thread.
            await asyncio.sleep(0)
            raise asyncio.CancelledError
        if response["action"] != "accept":
            return None
        filled: T = parse(form, response["values"] if form else True)
        return filled

    def sleep(
        self,
        *,
        seconds: float | None = None,
        until: datetime | None = None,
        signal: str | Sequence[str] = (),
        state: object = None,
    ) -> Move:
        """Return this, and the call runs again at the deadline or a signal to its `key`, with `wake` and `state`."""
        return Move({"park": {"sleep": {**wakers(seconds, until, signal), "state": state}}})

    def run(self, task: Task[T], state: T) -> Move:
        """Return this, and the task's output is the call's result."""
        return Move({"run": task._order(state)})


class Step(Worker):
    """A running step. What `start`, `spawn` and `submit` do is stored with the move that it returns, and so happens once."""

    @property
    def interrupted(self) -> bool:
        """Whether this step has started before, so that its effects may have happened."""
        return bool(self._facts["interrupted"])

    @property
    def wake(self) -> Wake:
        """What ended the sleep or the wait before this step."""
        return Wake(**self._facts["wake"])

    async def spawn(self, task: Task[T], state: T) -> str:
        """Starts a child, which is aborted with this task, and gives its id."""
        return str(await self._send("spawn", task._order(state)))

    async def output(self, task: str) -> Any:
        """The output of a task that has ended. It raises `Unanswered` if there is none."""
        return output_of(await self._send("outcome", {"task": task}))

    async def submit(self, text: str, *, output: Any = None) -> None:
        """Hands the conversation an input, which its agent answers."""
        await self._send("submit", {"text": text, "schema": schema_of(output)})

    async def decide(self, body: Body[Move]) -> Move:
        """Stores a commit together with the move that `body` returns. The step must then return that."""
        move, _ = await self._attempt(
            body, lambda commit, move: self._send("decide", {"commit": commit, "then": move._fields})
        )
        return move

    def next(self, step: Stage[T], state: T) -> Move:
        return Move({"next": step._position(state)})

    def sleep(
        self,
        step: Stage[T],
        state: T,
        *,
        seconds: float | None = None,
        until: datetime | None = None,
        signal: str | Sequence[str] = (),
    ) -> Move:
        """Goes on at a deadline or a signal, whichever is first."""
        return Move({"sleep": {**wakers(seconds, until, signal), "next": step._position(state)}})

    def wait(
        self, tasks: Sequence[str], step: Stage[T], state: T, *, until: Literal["all", "any", "failure"] = "all"
    ) -> Move:
        """Goes on once all have ended, or any has. With `failure`, the first to fail aborts the others."""
        return Move({"wait": {"tasks": tasks, "until": until, "next": step._position(state)}})

    def done(self, output: object = None) -> Move:
        return Move({"done": output})

    def fail(self, message: str) -> Move:
        return Move({"fail": message})


class DurableHook(Worker):
    """While such a hook waits, it is cancelled, and afterwards it runs again from the top.

    Its nth `start` or `run` of a task, and its nth `ask` or `submit`, then give what they gave the first time.
    """

    def __init__(self, link: Link, facts: Json) -> None:
        super().__init__(link, facts)
        self._counts: collections.Counter[str] = collections.Counter()

    async def _keyed(self, name: str, what: str, **fields: object) -> Any:
        self._counts[what] += 1
        return await self._send("hook", {name: {"key": f"{what}/{self._counts[what]}", **fields}})

    async def inputs(self) -> list[Entry]:
        """The run's inputs."""
        entries: list[Entry] = parse(list[Entry], await self._send("hook", {"inputs": {}}))
        return entries

    async def start(self, task: Task[T], state: T) -> str:
        return str(await self._keyed("start", f"start/{task.name}", order=task._order(state)))

    async def run(self, task: Task[T], state: T) -> Any:
        """Starts a task as its child, and waits for the output."""
        child = await self._keyed("spawn", f"spawn/{task.name}", order=task._order(state))
        return output_of(await self._send("hook", {"wait": {"task": child}}))

    async def ask(
        self,
        text: str,
        *,
        output: type[T] | Json | None = None,
        model: str | None = None,
        instructions: str | None = None,
        tools: Sequence[str] | None = None,
    ) -> Answer[T]:
        """Gives a new subagent this input, and waits for its answer."""
        options = {"schema": schema_of(output), "model": model, "instructions": instructions, "tools": tools}
        return _answer(await self._keyed("ask", "ask", text=text, options=options), output)

    async def submit(self, text: str, *, output: Any = None) -> None:
        """Hands the conversation an input, which its agent answers in a later run."""
        await self._keyed("submit", "submit", text=text, schema=schema_of(output))
