"""Runs Schemathesis against `abide serve` in a temporary home. `scripts/fuzz-api` starts this.

The model is a stub that never calls a tool, so nothing that is generated can run.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

TOKEN = "fuzz-operator"
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        chunk = {"choices": [{"index": 0, "delta": {"content": "Yes."}, "finish_reason": "stop"}]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    def handle_error(self, *_):
        """An aborted run hangs up, which is no error."""


def call(url, body=None):
    data = body and json.dumps(body).encode()
    with build_opener(ProxyHandler({})).open(Request(url, data, {"Authorization": f"Bearer {TOKEN}"})) as reply:
        return json.load(reply)


def real_ids(url):
    """Values that lead past the look-ups, where generated ones would only ever be not found."""
    chat = f"{url}v1/conversations/fuzz"
    call(f"{url}v1/conversations", {"name": "fuzz"})
    submission = call(f"{chat}/submissions", {"text": "Hello?"})["id"]
    return {
        "conversation": "fuzz",
        "submission": submission,
        "entry": call(f"{chat}/submissions/{submission}?wait=60")["answer"]["id"],
        "task": call(f"{chat}/tasks")["items"][0]["id"],
        "kind": "abide.settings",
    }


def fuzz(url, folder, schemathesis, options):
    real = "".join(f'"path.{name}" = "{value}"\n' for name, value in real_ids(url).items())
    passes = [
        # A watch of a conversation that exists never ends, and erasing it would leave the other routes nothing.
        (f"[parameters]\n{real}", ["--phases", "coverage,fuzzing", "--exclude-tag-regex", "watch|erasure"]),
        ("", ["--phases", "fuzzing", "--include-path-regex", "[{]"]),
    ]
    for configuration, selection in passes:
        (folder / "schemathesis.toml").write_text(configuration)
        command = [schemathesis, "run", f"{url}openapi.json", "--url", url, "-H", f"Authorization: Bearer {TOKEN}"]
        command += ["--checks", CHECKS, "--seed", "1", "-n", "10", "--suppress-health-check", "all", "--warnings", "off"]
        subprocess.run(command + selection + options, cwd=folder, env=os.environ | {"NO_PROXY": "*"}, check=True)


def main(binary, schemathesis, *options):
    model = ModelServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.toml").write_text(
            'model = "stub/small"\n[providers.stub]\napi = "openai-chat"\n'
            f'base_url = "http://127.0.0.1:{model.server_port}/v1"\n'
        )
        environment = {"HOME": name, "ABIDE_HOME": name, "ABIDE_TOKEN": TOKEN, "ABIDE_LOG": "warn"}
        command = [binary, "serve", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as server:
            try:
                fuzz(server.stdout.readline().strip(), folder, schemathesis, list(options))
            finally:
                server.terminate()
        sys.exit(server.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
