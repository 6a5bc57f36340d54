"""An OpenAI-compatible server on the loopback address, whose answers a test scripts."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish="stop", refusal=None):
    text = content if isinstance(content, str | None) else json.dumps(content)
    choice = {
        "index": 0,
        "finish_reason": finish,
        "message": {"role": "assistant", "content": text, "refusal": refusal},
    }
    return 200, {
        "object": "chat.completion",
        "choices": [choice],
        "usage": {"prompt_tokens": 10, "completion_tokens": 3},
    }


def error(status, code=None, message="No."):
    return status, {"error": {"message": message, "type": code, "code": code}}


def assessment(a, b):
    reasoning = {"steps": ["Look."], "analysis_a": "", "analysis_b": "", "comparison": ""}
    marks = {
        f"marks_{name}": dict.fromkeys(("CR", "HR", "IC", "OQ"), mark) for name, mark in (("a", a), ("b", b))
    }
    return reasoning | marks


def data_of(request):
    content = request["messages"][-1]["content"]
    return json.loads(content if isinstance(content, str) else content[-1]["text"])


def obliging(request):
    """Answers each of the library's questions. As a judge it likes the longer caption."""
    data = data_of(request)
    if "caption_a" in data:
        return completion(assessment(*(min(1 + len(data[f"caption_{name}"]) // 15, 5) for name in "ab")))
    if "count" in data:
        gap = " and ".join([data["page_title"], *data["highlights"]])
        return completion(
            {"captions": [data.get("left", "") + gap + data.get("right", ""), "Something else"]}
        )
    if "section_text" in data:
        return completion({"phrases": data["section_text"].split()[:10]})
    return completion({"description": "A picture."})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(request)
            server.keys.append(self.headers["Authorization"])
            scripted = server.script.pop(0) if server.script else None
        status, body = scripted or server.answer(request)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def chat_server():
    """It gives the replies in `script` first, and then whatever `answer` returns."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.requests, server.keys, server.script, server.answer = [], [], [], obliging
        server.lock, server.url = threading.Lock(), f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
