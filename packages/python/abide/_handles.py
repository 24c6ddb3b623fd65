"""A conversation, and what it hands out."""

import asyncio
import collections
import weakref
from collections.abc import AsyncGenerator
from os import PathLike
from typing import Any, Generic, Literal

from typing_extensions import Self, TypeVar, Unpack

from . import events as _events
from ._documents import Writer, new_input
from ._line import Link
from ._tasks import Task
from ._values import Json, parse
from .errors import AbideError, Closed
from .options import InputOptions, Settings
from .records import Answer, Approval, Entry, Question, Spending, _answer

T = TypeVar("T", default=Any)


class Submission(Generic[T]):
    """An input that is stored, and will be answered even if this process ends."""

    def __init__(self, link: Link, id: str, output: Any) -> None:
        self._link = link
        self._output = output
        self.id = id

    async def answer(self) -> Answer[T]:
        """Waits for its answer. It raises `Unanswered` if there will be none."""
        return _answer(await self._link.command("answer", {"submission": self.id}), self._output)

    async def withdraw(self) -> bool:
        """Takes it back, if the model has not yet been given it."""
        return bool(await self._link.command("withdraw", {"submission": self.id}) == "withdrawn")


class Events:
    """What happens in a conversation, as an async iterator. It ends when it or the harness is closed."""

    def __init__(self, link: Link, stream: int) -> None:
        self._link = link
        self._stream = {"stream": stream}
        self._ready: collections.deque[_events.Event] = collections.deque()
        self._end = weakref.finalize(self, link.line.post, "end_events", self._stream)
        self._next: asyncio.Task[Any] | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _events.Event:
        while not self._ready:
            if not self._end.alive or self._link.line.is_stopped:
                raise StopAsyncIteration
            await self._fetch()
        return self._ready.popleft()

    async def _fetch(self) -> None:
        # A reader that gives up, as at a timeout, must not lose the events that were on their way.
        self._next = self._next or asyncio.ensure_future(self._batch(self._link, self._stream))
        batch = await asyncio.shield(self._next)
        self._next = None
        if isinstance(batch, Exception):
            raise batch
        self._ready.extend(_events._parse(batch["events"]))
        if batch["last"]:
            self._end()

    @staticmethod
    async def _batch(link: Link, stream: Json) -> Any:
        try:
            return await link.command("next_events", stream)
        except Closed:
            return {"events": [], "last": True}
        except AbideError as error:
            return error

    def close(self) -> None:
        self._end()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


class Conversation(Writer):
    """A transcript with an agent that answers in it."""

    def __init__(self, link: Link, id: str) -> None:
        self._link = link
        self.id = id

    def __repr__(self) -> str:
        return f"<abide.Conversation {self.id}>"

    async def _send(self, name: str, fields: object) -> Any:
        return await self._link.command("in", {"conversation": self.id, "act": {name: fields}})

    async def _get(self, shape: type[T], name: str, **fields: object) -> T:
        value: T = parse(shape, await self._send(name, fields))
        return value

    async def ask(
        self, text: str, *, output: type[T] | Json | None = None, **options: Unpack[InputOptions]
    ) -> Answer[T]:
        """Submits an input and waits for its answer. With a type or a JSON Schema as `output`, that has a `value`.

        It raises `Unanswered` if there will be none. Cancelling it ends only the waiting; `abort` ends the run.
        """
        return _answer(await self._send("ask", new_input(text, output, options)), output)

    async def submit(
        self, text: str, *, output: type[T] | Json | None = None, **options: Unpack[InputOptions]
    ) -> Submission[T]:
        """Returns once the input is stored."""
        return Submission(self._link, await self._send("submit", new_input(text, output, options)), output)

    async def steer(self, text: str, **options: Unpack[InputOptions]) -> Submission[Any]:
        """Submits an input that joins the present run before its next request."""
        options["when_busy"] = "steer"
        return await self.submit(text, **options)

    async def stream(
        self, text: str, *, output: Any = None, **options: Unpack[InputOptions]
    ) -> AsyncGenerator[_events.Event, None]:
        """Submits an input, and gives the conversation's events until it is answered. The last is an `events.Answer`."""
        begun = await self._send("events", new_input(text, output, options))
        async with Events(self._link, begun["stream"]) as following:
            async for event in following:
                yield event
        yield _events.Answer(await Submission(self._link, begun["submission"], output).answer())

    async def events(self) -> Events:
        """Follows the conversation from now on."""
        return Events(self._link, (await self._send("events", None))["stream"])

    async def note(self, text: str, *, request_id: str | None = None, author: str | None = None) -> None:
        """Adds an entry that the model reads but does not answer."""
        await self._send("write", {"text": text, "request_id": request_id, "author": author})

    async def start(self, task: Task[T], state: T) -> str:
        """Starts a task in the background, and gives its id."""
        [started] = await self.commit(lambda tx: tx.start(task, state))
        return started

    async def abort(self, *, background: bool = False) -> None:
        """Stops the run, its calls and its subagents. With `background`, its background tasks stop too."""
        await self._send("abort", {"background": background})

    async def continue_run(self) -> Submission[Any]:
        """Goes on with work that has spent its allowance."""
        return Submission(self._link, await self._send("continue", {}), None)

    async def reset(self) -> None:
        """Begins a new context. The transcript stays."""
        await self._send("reset", {})

    async def compact(
        self, instructions: str | None = None
    ) -> Literal["summarized", "queued", "stale", "nothing", "declined"]:
        """Replaces the older part of the context with a summary."""
        return await self._send("compact", {"instructions": instructions})  # type: ignore[no-any-return]

    async def fork(self, at: str, *, name: str | None = None, dependant: bool = False) -> "Conversation":
        """A conversation that shares this one's past up to the entry `at`.

        A `dependant` keeps following this one's limits, and spends from its budget.
        """
        return Conversation(self._link, await self._send("fork", {"at": at, "name": name, "dependant": dependant}))

    async def rename(self, name: str) -> None:
        await self._send("rename", {"name": name})

    async def archive(self, archived: bool = True) -> None:
        """Puts it out of the usual list until its next input, or brings it back."""
        await self._send("archive", {"archived": archived})

    async def markdown(self) -> str:
        """Its inputs, answers and calls, as a document."""
        return await self._get(str, "markdown")

    async def settings(self) -> Json:
        return await self._get(Json, "settings")

    async def configure(self, **settings: Unpack[Settings]) -> None:
        """Changes the settings that are named."""
        await self._send("configure", settings)

    async def share(self, cwd: str | PathLike[str] | None = None) -> None:
        """Marks it as written to by people who are not trusted. Tools that are not harmless then need approval."""
        await self._send("share", {"cwd": cwd})

    async def permissions(self) -> dict[str, str]:
        """For each tool, whether the policy says `allow`, `ask` or `deny`."""
        return await self._get(dict[str, str], "permissions")

    async def approvals(self) -> list[Approval]:
        """The calls that wait for approval, those of subagents included."""
        return await self._get(list[Approval], "approvals")

    async def questions(self) -> list[Question]:
        return await self._get(list[Question], "questions")

    async def entries(
        self, *, after: str | None = None, before: str | None = None, last: int | None = None
    ) -> list[Entry]:
        return await self._get(list[Entry], "entries", after=after, before=before, last=last)

    async def usage(self) -> Spending:
        """What it and its subagents have spent."""
        return await self._get(Spending, "usage")

    async def idle(self) -> None:
        """Waits until it has no run."""
        await self._send("idle", {})

    async def diagnose(self) -> list[Json]:
        """Why it is not answering. Each finding has a `summary`, and may have a `remedy`."""
        return await self._get(list[Json], "diagnose")

    async def erase(self, *, by: str, forks: Literal["keep", "erase"] | None = None) -> None:
        """Removes the conversation for good."""
        await self._send("erase", {"forks": forks, "by": by})

    async def erase_entry(self, entry: str, *, by: str) -> None:
        """Removes the content of one entry for good."""
        await self._send("erase_entry", {"entry": entry, "by": by})
