"""Opening a store, and what can be done with all of it."""

import os
from collections.abc import Callable, Coroutine, Generator, Mapping, Sequence
from datetime import date
from typing import Any, Literal

from typing_extensions import Self, TypeVar, Unpack

from . import _native
from ._application import Application, Section
from ._documents import Writer
from ._handles import Conversation, Submission
from ._line import Line, Link
from ._tasks import Task, output_of
from ._values import Json, parse, well_formed
from .errors import Closed
from .hooks import Hooks
from .options import HostOptions, Settings
from .records import Approval, Hit, Page, Question, UsageRow
from .testing import ManualClock, ScriptedModel

T = TypeVar("T", default=Any)

_CLEANUP_SECONDS = 1


class Options(HostOptions, total=False):
    model: str | ScriptedModel
    """`provider/id`. By default, one of the first provider whose key is set."""
    tools: Sequence[Callable[..., Any]]
    tasks: Sequence[Task[Any]]
    hooks: Hooks
    sections: Mapping[str, Section]
    """Parts of the system prompt, by name."""
    env: Mapping[str, str]
    """The variables that hold providers' keys and addresses. By default, those of the process."""
    clock: ManualClock


class Harness(Writer):
    """An open store, whose conversations this process runs. Its `read`, `update` and `commit` reach store-wide documents."""

    def __init__(self, line: Line) -> None:
        self._link = Link(line)

    async def _send(self, name: str, fields: object) -> Any:
        return await self._link.command(name, fields)

    async def _get(self, shape: type[T], name: str, **fields: object) -> T:
        value: T = parse(shape, await self._send(name, fields))
        return value

    async def conversation(
        self, name: str | None = None, *, shared: bool = False, **settings: Unpack[Settings]
    ) -> Conversation:
        """The conversation of this name. If there is none, it is made with these settings.

        Make it `shared` if people who are not trusted write to it.
        """
        return self.conversation_by_id(
            await self._send("conversation", {"name": name, "settings": settings, "shared": shared})
        )

    async def find(self, name: str) -> Conversation:
        """The conversation of this name or id. It raises `NotFound` if there is none."""
        return self.conversation_by_id(await self._send("find", {"name": name}))

    def conversation_by_id(self, id: str) -> Conversation:
        return Conversation(self._link, id)

    def submission(self, id: str, *, output: type[T] | Json | None = None) -> Submission[T]:
        return Submission(self._link, id, output)

    async def conversations(
        self, *, before: str | None = None, limit: int = 50, filter: str | None = None, archived: bool = False
    ) -> Page:
        """The most recently active first. `filter` is a part of a name or a title."""
        return await self._get(Page, "list", before=before, limit=limit, filter=filter, archived=archived)

    async def approve(self, approval: Approval | str, *, by: str, for_conversation: bool = False) -> None:
        """Lets a call run. With `for_conversation`, later calls like it need no approval there."""
        await self._decide(approval, {"allow": True, "by": by, "for_conversation": for_conversation})

    async def deny(self, approval: Approval | str, *, by: str, note: str | None = None) -> None:
        """Refuses a call. The model reads the note."""
        await self._decide(approval, {"allow": False, "by": by, "note": note})

    async def _decide(self, approval: Approval | str, decision: Json) -> None:
        await self._send(
            "decide", {"approval": approval if isinstance(approval, str) else approval.id, "decision": decision}
        )

    async def respond(self, question: Question | str, values: object = None, *, by: str, decline: bool = False) -> None:
        """Accepts a question, with the values of its form, or declines it."""
        response = {"action": "decline"} if decline else {"action": "accept", "values": values or {}}
        await self._send(
            "respond",
            {"question": question if isinstance(question, str) else question.id, "response": response, "by": by},
        )

    async def signal(self, task: str, key: str, value: object = None) -> bool:
        """Wakes a task or a call that sleeps on `key`, now or later. It says whether that was delivered."""
        return bool(await self._send("signal", {"task": task, "key": key, "value": value}))

    async def abort_task(self, task: str) -> None:
        await self._send("abort_task", {"task": task})

    async def wait_for(self, task: str, *, output: type[T] | None = None) -> T:
        """Waits for a task's output. It raises `Unanswered` if there will be none."""
        value: T = parse(output, output_of(await self._send("wait_for", {"task": task})))
        return value

    async def attention(self, limit: int = 100) -> list[Json]:
        """What needs a person, each with a `kind`: approvals, questions, unknown effects, failed runs and blocked tasks."""
        return await self._get(list[Json], "attention", limit=limit)

    async def dismiss(self, task: str) -> None:
        """Takes an unknown effect or a failed run off that list."""
        await self._send("dismiss", {"task": task})

    async def search(self, text: str, *, limit: int = 20) -> list[Hit]:
        return await self._get(list[Hit], "search", text=text, limit=limit)

    async def usage(
        self,
        *,
        since: date | None = None,
        until: date | None = None,
        by: Sequence[Literal["day", "model", "person", "conversation"]] = ("model",),
    ) -> list[UsageRow]:
        """What was spent."""
        rows: list[UsageRow] = parse(
            list[UsageRow], (await self._send("usage", {"since": since, "until": until, "by": by}))["rows"]
        )
        return rows

    async def inspect(self, port: int = 0, *, host: str = "127.0.0.1") -> str:
        """Serves the inspector and the HTTP API until the harness closes. The link that it gives has the operator's token."""
        return await self._get(str, "inspect", host=host, port=port)

    async def quiet(self) -> None:
        """Waits until nothing is left but sleeps, and waits for people. It is for tests."""
        await self._send("quiet", {})

    async def close(self, *, grace: float | None = None) -> None:
        """Gives what is running some seconds, and cancels the rest. That goes on when the store is next opened."""
        line = self._link.line
        if line.is_stopped or _native.is_forked():
            return
        try:
            await self._send("close", {"grace_ms": None if grace is None else grace * 1000})
        except Closed:
            pass
        finally:
            line.stop()
        await line.settle(_CLEANUP_SECONDS)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Opening:
    """Await it, or use it with `async with`."""

    def __init__(self, begin: Callable[[], Coroutine[Any, Any, Harness]]) -> None:
        self._begin = begin

    def __await__(self) -> Generator[Any, None, Harness]:
        return self._begin().__await__()

    async def __aenter__(self) -> Harness:
        self._harness = await self
        return self._harness

    async def __aexit__(self, *_: object) -> None:
        await self._harness.close()


def open(store: str | os.PathLike[str], **options: Unpack[Options]) -> Opening:
    """Opens a store, or creates it, and resumes the work that was interrupted there.

    It is the path of a SQLite file, a `postgres://` URL, or `memory:`.
    """
    return Opening(lambda: _open(os.fspath(store), options.copy()))


async def _open(store: str, options: Options) -> Harness:
    model = options.pop("model", None)
    scripted = model if isinstance(model, ScriptedModel) else None
    application = Application(
        options.pop("tools", ()),
        options.pop("tasks", ()),
        options.pop("hooks", Hooks()),
        options.pop("sections", {}),
        scripted,
    )
    clock = options.pop("clock", None)
    variables = {well_formed(name): well_formed(value) for name, value in options.pop("env", os.environ).items()}
    guarded = [name for name, tool in application.tools.items() if tool.needs_approval]
    described = {
        **options,
        "store": store,
        "manifest": application.manifest(),
        "variables": variables,
        "model": None if scripted else model,
        "scripted": scripted is not None,
        "clock": clock and clock._milliseconds,
        "require_approval": [*options.get("require_approval", ()), *guarded],
    }
    line = Line(application.perform)
    try:
        if clock:
            clock._lines.add(line)
        await Link(line).command("open", described)
    except BaseException:
        line.stop()
        raise
    return Harness(line)
