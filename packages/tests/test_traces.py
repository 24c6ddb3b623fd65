"""Traces from the packages and the binary, decoded with OpenTelemetry's own definitions."""

import json
import os
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import abide
import pytest
from abide.testing import ScriptedModel, call
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from test_behaviours import World
from waiting import until

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"


def attributes(record):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in record.attributes}


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        assert (self.path, self.headers["content-type"]) == ("/v1/traces", "application/x-protobuf")
        self.server.bodies += body
        self.server.key = self.headers["x-key"]
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.resource = attributes(resource.resource)
            self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        server.spans, server.bodies = [], b""
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def outline(spans):
    """Each span as the names from its root down to it."""
    by_id = {span.span_id: span for span in spans}
    assert len(by_id) == len(spans)

    def path(span):
        above = by_id.get(span.parent_span_id)
        return f"{path(above)} > {span.name}" if above else span.name

    return {path(span) for span in spans}


@contextmanager
def shops(folder):
    world = World(folder)
    try:
        yield world
    finally:
        for shop in world.shops:
            with shop.process:
                shop.kill()


@pytest.mark.parametrize("languages", [("python", "node"), ("node", "python")])
@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_one_trace_goes_through_a_subagent_and_a_kill(collector, tmp_path, request, languages, store):
    with shops(tmp_path) as world:
        if store == "postgres":
            world.store = f"{request.getfixturevalue('postgres')}&lease=5"
        shop = world.stall(languages[0], "delegate", "look")
        until(lambda: len(collector.spans) == 2)
        shop.kill()
        (tmp_path / "hold").unlink()
        assert world.start(languages[1])("ask", "delegate", request_id="m1") == f"look by {languages[1]}"
        until(lambda: any(span.name == "invoke_agent abide" for span in collector.spans))

    run = "invoke_agent abide"
    subagent = f"{run} > execute_tool delegate > invoke_agent subagent"
    assert outline(collector.spans) == {
        run,
        f"{run} > chat model",
        f"{run} > execute_tool delegate",
        subagent,
        f"{subagent} > chat model",
        f"{subagent} > execute_tool look",
    }
    assert len({span.trace_id for span in collector.spans}) == 1
    [root] = [span for span in collector.spans if not span.parent_span_id]
    assert all(root.start_time_unix_nano <= span.start_time_unix_nano for span in collector.spans)


def test_a_nested_call_is_under_its_caller(collector, tmp_path):
    with shops(tmp_path) as world:
        world.start("bun")("ask", "both")
        until(lambda: any(span.name == "invoke_agent abide" for span in collector.spans))
    both = "invoke_agent abide > execute_tool both"
    assert {f"{both} > execute_tool whoami", f"{both} > execute_tool look"} < outline(collector.spans)


async def test_a_run_joins_its_caller_and_a_tool_continues_it(collector):
    @abide.tool
    async def fetch(call: abide.Call):
        return call.traceparent

    def reply(request):
        return request.last_text if request.follows_tools else [call("fetch"), call("tell_my_secret")]

    async with abide.open("memory:", model=ScriptedModel(reply), tools=[fetch]) as harness:
        chat = await harness.conversation()
        await chat.ask("Go", traceparent=TRACEPARENT)
        await chat.ask("Unrecorded", traceparent=TRACEPARENT.replace("-01", "-00"))
        results = [entry.text for entry in await chat.entries() if entry.kind == "tool_result"]

    spans = {span.name: span for span in collector.spans}
    assert len(collector.spans) == 5
    assert {span.trace_id.hex() for span in collector.spans} == {TRACE}
    assert spans["invoke_agent abide"].parent_span_id.hex() == PARENT
    assert f"00-{TRACE}-{spans['execute_tool fetch'].span_id.hex()}-01" in results
    made_up = spans["execute_tool"]
    assert (attributes(made_up)["error.type"], made_up.status.code) == ("tool_unavailable", 2)
    assert b"secret" not in collector.bodies


def run_binary(folder, server, **variables):
    provider = f'[providers.mock]\napi = "openai-chat"\nbase_url = "{server}/v1"\ncontext_window = 100000'
    (folder / "config.toml").write_text(f'model = "mock/small"\n{provider}\n')
    binary = os.path.join(os.environ["ABIDE_BUILT"], "abide")
    command = [binary, "run", "--json", "--tools", "", "My password is hunter2"]
    environment = {**os.environ, "ABIDE_HOME": str(folder), **variables}
    ended = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True, check=True)
    return json.loads(ended.stdout.splitlines()[-1]), ended.stderr


def test_the_binary_sends_spans_without_content(collector, tmp_path, server):
    variables = {"OTEL_SERVICE_NAME": "shop", "OTEL_EXPORTER_OTLP_HEADERS": "x-key=a%20b"}
    run_binary(tmp_path, server, TRACEPARENT=TRACEPARENT, **variables)

    assert outline(collector.spans) == {"invoke_agent abide", "invoke_agent abide > chat small"}
    assert (collector.resource, collector.key) == ({"service.name": "shop"}, "a b")
    [chat] = [span for span in collector.spans if span.name == "chat small"]
    said = attributes(chat)
    assert (chat.trace_id.hex(), chat.kind) == (TRACE, chat.SPAN_KIND_CLIENT)
    assert (said["gen_ai.operation.name"], said["gen_ai.provider.name"]) == ("chat", "mock")
    assert said["gen_ai.usage.input_tokens"] > 0
    assert [reason.string_value for reason in said["gen_ai.response.finish_reasons"].values] == ["stop"]
    assert b"hunter2" not in collector.bodies


def test_a_collector_that_never_answers_holds_up_no_run(tmp_path, server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        started = time.monotonic()
        run_binary(tmp_path, server, OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert time.monotonic() - started < 10, "that is how long one attempt to send takes"


def test_variables_that_cannot_be_used_are_named(collector, tmp_path, server):
    _, warnings = run_binary(tmp_path, server, OTEL_EXPORTER_OTLP_PROTOCOL="grpc")
    assert "OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf" in warnings
    assert collector.spans == []
