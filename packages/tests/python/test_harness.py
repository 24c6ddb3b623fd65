import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import textwrap
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import abide
import pytest
from abide.testing import ScriptedModel
from helpers import obey, opened
from pydantic import BaseModel


async def test_a_stream_has_the_events_of_a_run_and_ends_with_its_typed_answer():
    class Total(BaseModel):
        dollars: int

    async def count(call: abide.Call):
        call.write('{"dollars": 3}')

    async with opened(tools=[count]) as harness:
        events = [event async for event in (await harness.conversation()).stream("/count", output=Total)]
    assert [event.call.tool for event in events if event.type == "call"] == ["count"]
    assert "".join(event.text for event in events if event.type == "text") == '{"dollars": 3}'
    assert events[-1].answer.value == Total(dollars=3)


async def test_a_reader_that_times_out_loses_no_event_and_events_end_with_the_harness():
    async with opened() as harness:
        chat = await harness.conversation()
        events = await chat.events()
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(events), 0.01)
        await chat.note("first")
        assert (await anext(events)).entry.text == "first"
        rest = asyncio.ensure_future(anext(events, "ended"))
    assert await rest == "ended"


async def test_a_run_is_steered_and_outlives_a_caller_that_stops_waiting():
    started, go_on = asyncio.Event(), asyncio.Event()

    async def slow():
        started.set()
        await go_on.wait()

    async with opened(tools=[slow]) as harness:
        chat = await harness.conversation()
        asking = asyncio.ensure_future(chat.ask("/slow", request_id="m1"))
        await started.wait()
        asking.cancel()
        with pytest.raises(abide.Busy):
            await chat.ask("now", when_busy="reject")
        assert await (await chat.submit("never mind")).withdraw()
        await chat.steer("turn left")
        go_on.set()
        assert (await chat.ask("/slow", request_id="m1")).text == "turn left"


async def test_lists_search_usage_and_erasure(tmp_path):
    async with opened(tmp_path / "s.db") as harness:
        chat = await harness.conversation("tea", instructions="Be brief.")
        await chat.ask("oolong please", author="ann", metadata={"token": "s3cret"})
        assert await harness.search("s3cret") == []
        assert (await chat.settings())["instructions"] == "Be brief."
        assert [item.name for item in (await harness.conversations()).items] == ["tea"]
        assert {hit.conversation for hit in await harness.search("oolong")} == {chat.id}
        [row] = await harness.usage(by=["conversation"])
        assert list((await chat.usage()).models.values()) == [row.usage]
        await chat.erase(by="ann")
        with pytest.raises(abide.NotFound):
            await harness.find("tea")
    assert not any(b"oolong" in path.read_bytes() for path in tmp_path.iterdir() if path.is_file())


async def test_a_budget_stops_a_conversation():
    async with opened() as harness:
        chat = await harness.conversation(budget={"tokens": 1})
        with pytest.raises(abide.Unanswered) as failure:
            for _ in range(2):
                await chat.ask("hello there")
        assert failure.value.reason == "budget"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"require_aproval": ["x"]}, "require_aproval"),
        ({"require_approval": ["refnud"]}, "refnud"),
        ({"limits": {"daily_budget": {"dollar": 5}}}, "dollar"),
        ({"builtins": ["teleport"]}, "teleport"),
        ({"model": "openai/gpt-6.2-sol", "env": {}}, "OPENAI_API_KEY"),
        ({"tools": [abide.tool(lambda: 1, name="a b")]}, "a b"),
        ({"store": "mysql://ann:hunter2@db/x"}, "mysql"),
    ],
)
async def test_a_wrong_option_is_named(options, named):
    with pytest.raises(abide.Invalid, match=named):
        await opened(**options)


async def test_a_misspelt_setting_is_refused_and_a_closed_harness_says_so():
    async with opened() as harness:
        for settings in [{"need_approval": ["x"]}, {"budget": {"dollar": 1}}, {"budget": {"dollars": float("nan")}}]:
            with pytest.raises(abide.Invalid):
                await harness.conversation(**settings)
    await harness.close()
    with pytest.raises(abide.Closed):
        await harness.conversation()


async def test_the_inspector_is_one_line():
    def get(url, token):
        request = urllib.request.Request(f"{url}v1/conversations", headers={"Authorization": f"Bearer {token}"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return json.load(response)

    async with opened() as harness:
        await harness.conversation("tea")
        url, token = (await harness.inspect()).split("#token=")
        assert [item["name"] for item in get(url, token)["items"]] == ["tea"]
        with pytest.raises(urllib.error.HTTPError, match="401") as refusal:
            get(url, "wrong")
        refusal.value.close()


async def test_an_mcp_server_lends_its_tools():
    server = {"command": [os.environ["ABIDE_SERVER_EVERYTHING"]], "tools": ["echo"]}
    async with opened(mcp={"all": server}) as harness:
        chat = await harness.conversation()
        assert (await chat.ask('/mcp__all__echo {"message": "hello"}')).text == "Echo: hello"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the locks that prevent it")
async def test_pythons_own_sqlite_does_not_harm_the_store(tmp_path):
    async with opened(tmp_path / "s.db") as harness:
        chat = await harness.conversation("chat")
        with closing(sqlite3.connect(tmp_path / "s.db")) as other:
            other.execute("select * from sqlite_master").fetchall()
        await chat.note("afterwards")
        reader = "print(abide.blocking.open(sys.argv[1], model=ScriptedModel([])).find('chat').entries()[0].text)"
        assert run_python(reader, tmp_path / "s.db") == "afterwards"


def run_python(code, *arguments):
    program = "import abide, asyncio, os, sys\nfrom abide.testing import *\n" + textwrap.dedent(code)
    ended = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (0, "")
    return ended.stdout.strip()


def test_a_fork_is_refused_the_harness_and_its_parent_goes_on():
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with abide.blocking.open("memory:", model=ScriptedModel(["still here"])) as harness:
            if os.fork() == 0:
                for use in (harness.conversation, lambda: abide.blocking.open("memory:")):
                    try:
                        use()
                    except abide.AbideError as error:
                        print("forked" in str(error))
                sys.exit()
            os.wait()
            print(harness.conversation().ask("hi").text)
    """
    assert run_python(code).split("\n") == ["True", "True", "still here"]


def test_a_thread_that_never_returns_does_not_hold_up_the_exit():
    code = """
        import threading
        started = threading.Event()
        def stuck():
            started.set()
            threading.Event().wait()
        abide.blocking.open("memory:", model=ScriptedModel([call("stuck")]), tools=[stuck]).conversation().submit("go")
        print(started.wait())
    """
    assert run_python(code) == "True"


async def test_the_blocking_interface_serves_threads_and_a_running_loop(tmp_path):
    count = abide.Document("count", int, scope="store")

    def tally():
        return harness.update(count, lambda n: n + 1)

    with abide.blocking.open(tmp_path / "s.db", model=ScriptedModel(obey), tools=[tally]) as harness:
        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda n: int(harness.conversation(f"c{n}").ask("/tally").text), range(8))
        assert sorted(answers) == list(range(1, 9))
        chat = harness.conversation()
        assert list(chat.stream("hello"))[-1].answer.text == "hello"
        assert chat.submit("again").answer().text == "again"
    with pytest.raises(abide.Closed):
        chat.ask("late")


async def test_a_conversation_is_renamed_archived_and_exported():
    async with opened() as harness:
        chat = await harness.conversation("draft")
        await chat.ask("Plan the trip")
        await chat.rename("trip")
        await chat.archive()
        assert (await harness.conversations()).items == []
        [found] = (await harness.conversations(filter="TRI", archived=True)).items
        assert (found.id, found.name, found.archived) == (chat.id, "trip", True)
        assert (await chat.markdown()).startswith("# trip\n\n## operator\n\n> Plan the trip\n")
