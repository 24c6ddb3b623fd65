"""A server that speaks OpenAI's Chat Completions. It has its one tool refund the amount that was named."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def reply_to(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return {"delta": {"content": last["content"]}, "finish_reason": "stop"}
    if not request.get("tools"):
        return {"delta": {"content": "Noted."}, "finish_reason": "stop"}
    [tool] = [tool["function"] for tool in request["tools"]]
    known = {"order": "17", "dollars": int(re.search(r"\$(\d+)", json.dumps(last))[1])}
    arguments = json.dumps({name: known[name] for name in tool["parameters"]["properties"]})
    call = {"index": 0, "id": "c", "type": "function", "function": {"name": tool["name"], "arguments": arguments}}
    return {"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        choice = reply_to(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send("text/event-stream", f"data: {json.dumps({'choices': [{'index': 0, **choice}]})}\n\ndata: [DONE]\n\n")

    def do_GET(self):
        self.send("text/html", "<title>Tea</title><p>Steep it <b>gently</b>.")

    def send(self, kind, body):
        self.send_response(200)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def serve():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
