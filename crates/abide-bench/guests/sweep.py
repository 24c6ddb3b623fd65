"""Times an `abide` binary through its HTTP API and its commands, with a model on loopback.

sweep.py runs BINARY FOLDER [--postgres]    runs a second, and the server's CPU time for each
sweep.py reads BINARY FOLDER [--postgres]   each route and command on a small store, and on one ten times larger
"""

import argparse
import asyncio
import itertools
import json
import os
import resource
import statistics
import subprocess
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

TOKEN = "the-operators-token-for-the-sweep"
INPUT = "Please look at the order of this customer, and tell me what it holds. " + "x" * 30
ANSWER = "The order holds three books and a lamp. " * 10
CALL_IDS = itertools.count()

ROUTES = [
    "conversations",
    "conversations?filter=nothing",
    "conversations?archived=true",
    "usage",
    "usage?by=conversation",
    "approvals",
    "attention",
    "questions",
    "schedules",
    "memories",
    "memories/operator/facts",
    "memories/operator/facts?query=lamp",
    "tokens",
    "outbox",
    "chats",
    "chat/long",
    "conversations/long",
    "conversations/long/entries",
    "conversations/long/submissions",
    "conversations/long/tasks",
    "conversations/long/usage",
    "conversations/long/markdown",
    "conversations/long/documents",
    "conversations/long/diff",
    "conversations/long/heirs",
    "conversations/long/diagnosis",
    "conversations/long/permissions",
]
COMMANDS = [
    "ls",
    "ls --json",
    "ls nothing",
    "usage",
    "search lamp",
    "show long",
    "diff long",
    "doctor",
    "token ls",
    "run -c long hello",
    "export -",
]


async def read_message(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    if b"chunked" not in head:
        return head, await reader.readexactly(int(head.partition(b"content-length:")[2].split(b"\r")[0] or 0))
    chunks = []
    while size := int(await reader.readline(), 16):
        chunks.append((await reader.readexactly(size + 2))[:-2])
    await reader.readline()
    return head, b"".join(chunks)


def reply_to(body: bytes) -> bytes:
    """The usual input gets two calls, and anything else an answer. Only the last message is looked at."""
    last = body[body.rfind(b'"role":"') :][:300]
    function = {"name": "read", "arguments": '{"path":"order.txt"}'}
    calls = [{"index": index, "id": f"call_{next(CALL_IDS)}", "function": function} for index in range(2)]
    is_input = last.startswith(b'"role":"user') and INPUT.encode() in last
    delta, finish = ({"tool_calls": calls}, "tool_calls") if is_input else ({"content": ANSWER}, "stop")
    usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 100}
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": usage}
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()


async def be_model(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            reply = reply_to((await read_message(reader))[1])
            head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n"
            writer.write(head % len(reply) + reply)
    except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
        writer.close()


class Abide:
    def __init__(self, binary: Path, folder: Path, environment: dict[str, str], port: int) -> None:
        self.binary, self.folder, self.environment, self.port = binary, folder, environment, port
        self.idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def request(self, method: str, path: str, body: object = None) -> bytes:
        while self.idle and self.idle[-1][0].at_eof():
            self.idle.pop()
        reader, writer = self.idle.pop() if self.idle else await asyncio.open_connection("127.0.0.1", self.port)
        sent = "" if body is None else json.dumps(body)
        writer.write(
            f"{method} /v1/{path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n"
            f"content-type: application/json\r\ncontent-length: {len(sent)}\r\n\r\n{sent}".encode()
        )
        head, reply = await read_message(reader)
        self.idle.append((reader, writer))
        if not head.startswith(b"http/1.1 2"):
            raise RuntimeError(f"{method} {path}: {reply!r}")
        return reply

    async def post(self, path: str, body: object) -> Any:
        return json.loads(await self.request("POST", path, body))

    async def talk(self, name: str, runs: int) -> None:
        path = f"conversations/{(await self.post('conversations', {'name': name}))['id']}/submissions"
        for _ in range(runs):
            submitted = await self.post(path, {"text": INPUT})
            receipt = await self.request("GET", f"{path}/{submitted['id']}?wait=60")
            if json.loads(receipt)["status"] != "done":
                raise RuntimeError(f"a run ended as {receipt!r}")

    async def command(self, words: str) -> None:
        process = await asyncio.create_subprocess_exec(
            self.binary,
            *words.split(),
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        _, complaint = await process.communicate()
        if process.returncode:
            raise RuntimeError(f"abide {words}: {complaint.decode()}")


@asynccontextmanager
async def serving(args: argparse.Namespace) -> AsyncIterator[Abide]:
    model = await asyncio.start_server(be_model, "127.0.0.1", 0, limit=1 << 24, backlog=1000)
    with tempfile.TemporaryDirectory(dir=args.folder) as name:
        folder = Path(name).resolve()
        (folder / "home").mkdir(mode=0o700)
        (folder / "order.txt").write_text("o" * 199 + "\n")
        (folder / "AGENTS.md").write_text("Keep answers short.\n")
        (folder / "home/config.toml").write_text(
            f'model = "m/x"\n[providers.m]\nbase_url = "http://127.0.0.1:{model.sockets[0].getsockname()[1]}/v1"\n'
            "[providers.m.models.x]\ncontext_window = 200000\n"
        )
        environment = {"PATH": os.environ["PATH"], "HOME": name, "ABIDE_HOME": f"{folder}/home", "ABIDE_TOKEN": TOKEN}
        if args.postgres:
            url = os.environ["ABIDE_POSTGRES"]
            environment["ABIDE_STORE"] = f"{url}{'&' if '?' in url else '?'}schema=s{uuid.uuid4().hex}"
        binary = args.binary.resolve()
        words = ["serve", "--listen", "127.0.0.1:0"]
        server = await asyncio.create_subprocess_exec(
            binary, *words, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        try:
            assert server.stdout
            port = int((await server.stdout.readline()).split(b":")[2].split(b"/")[0])
            yield Abide(binary, folder, environment, port)
        finally:
            server.kill()
            await server.wait()
            model.close()


async def in_parallel(work: Iterable[Awaitable[object]], width: int = 100) -> None:
    async def take_turns(shared: Iterable[Awaitable[object]]) -> None:
        for piece in shared:
            await piece

    await asyncio.gather(*map(take_turns, [iter(work)] * width))


async def milliseconds(work: Callable[..., Awaitable[object]], *arguments: object, times: int = 3) -> float:
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        await work(*arguments)
        taken.append((time.perf_counter() - start) * 1000)
    return statistics.median(taken)


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


async def runs(args: argparse.Namespace) -> None:
    for conversations, each in [(100, 20), (1, 200)]:
        cpu_before = cpu_of_children()
        async with serving(args) as abide:
            ms = await milliseconds(in_parallel, (abide.talk(f"c{n}", each) for n in range(conversations)), times=1)
        total = conversations * each
        cpu_ms = (cpu_of_children() - cpu_before) * 1000 / total
        rate = total / ms * 1000
        print(f"conversations={conversations} runs={each}: {rate:.0f} runs a second, {cpu_ms:.2f} ms of CPU each")


async def fill(abide: Abide, size: int) -> None:
    await in_parallel(abide.talk(f"c{n}", 1) for n in range(size))
    await abide.talk("long", size // 5)
    some = range(size // 10)
    schedule = {"text": "Water the plants.", "cron": "0 9 1 6 *"}
    await in_parallel(abide.post(f"conversations/c{n}/schedules", schedule) for n in some)
    await in_parallel((abide.post("tokens", {"name": f"t{n}", "role": "member"}) for n in some), 1)
    await in_parallel((abide.post("memories/operator/facts", {"text": f"Lamp {n} is red."}) for n in some), 1)


async def changes(abide: Abide) -> dict[str, float]:
    numbers = itertools.count()

    async def say(trigger: str) -> None:
        message = {"id": "m", "role": "user", "parts": [{"type": "text", "text": INPUT}]}
        await abide.request("POST", "chat", {"id": "long", "messages": [message], "trigger": trigger})

    async def last_entry() -> str:
        return str(json.loads(await abide.request("GET", "conversations/long/entries?limit=1"))["items"][0]["id"])

    async def fork() -> None:
        await abide.post("conversations/long/forks", {"at": await last_entry()})

    async def erase_entry() -> None:
        await abide.request("DELETE", f"conversations/long/entries/{await last_entry()}")

    return {
        "a message of useChat": await milliseconds(say, "submit-message", times=1),
        "regenerating it": await milliseconds(say, "regenerate-message"),
        "a fork": await milliseconds(fork),
        "a new fact": await milliseconds(
            lambda: abide.post("memories/operator/facts", {"text": f"No. {next(numbers)}"})
        ),
        "erasing an entry": await milliseconds(erase_entry, times=1),
        "erasing a conversation": await milliseconds(
            lambda: abide.request("DELETE", f"conversations/c{next(numbers)}")
        ),
    }


async def reads(args: argparse.Namespace) -> None:
    columns = []
    for size in [args.size, 10 * args.size]:
        async with serving(args) as abide:
            await fill(abide, size)
            column = {f"GET {route}": await milliseconds(abide.request, "GET", route) for route in ROUTES}
            column |= {f"abide {words}": await milliseconds(abide.command, words) for words in COMMANDS}
            # These come late, when the index has caught up.
            for word in ["lamp", "nowhere"]:
                column[f"GET search?q={word}"] = await milliseconds(abide.request, "GET", f"search?q={word}")
            columns.append(column | await changes(abide))
    print(f"{'ms, by conversations':50}{args.size:>9}{10 * args.size:>9}")
    for name, large in sorted(columns[1].items(), key=lambda row: -row[1]):
        print(f"{name:50}{columns[0][name]:9.1f}{large:9.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", choices=["runs", "reads"])
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--postgres", action="store_true", help="use the database that ABIDE_POSTGRES names")
    parser.add_argument("--size", type=int, default=1000, help="the conversations in the small store")
    given = parser.parse_args()
    asyncio.run({"runs": runs, "reads": reads}[given.workload](given))
