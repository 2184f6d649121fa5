"""A scripted model behind OpenAI's Responses API and Google's Gemini API, on loopback."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Script:
    """A turn is a list of `(tool, input)`, or a function that is called when the turn is due and gives one."""

    def __init__(self):
        self.turns = []
        # The last request that offered tools.
        self.request = {}

    @property
    def heard(self):
        return json.dumps(self.request.get("input") or self.request.get("contents"))

    def next_calls(self, request):
        self.request = request
        turn = self.turns.pop(0) if self.turns else []
        return turn() if callable(turn) else turn


def _for_codex(script, request):
    items = []
    for name, given in script.next_calls(request):
        call = {"call_id": f"call_{uuid.uuid4().hex}", "name": name}
        if isinstance(given, str):
            items.append({**call, "type": "custom_tool_call", "input": given})
        else:
            items.append({**call, "type": "function_call", "arguments": json.dumps(given)})
    done = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]}
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    yield {"type": "response.created", "response": response}
    for item in items or [done]:
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response}


def _for_gemini(calls):
    parts = [{"functionCall": {"name": name, "args": given}} for name, given in calls] or [{"text": "Done"}]
    return {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}


@contextmanager
def serving(script):
    """Gives its address."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if self.path.endswith("/responses"):
                self.stream(_for_codex(script, request))
            elif ":streamGenerateContent" in self.path:
                self.stream([_for_gemini(script.next_calls(request))])
            elif ":generateContent" in self.path:
                self.answer("application/json", json.dumps(_for_gemini([])))
            else:
                self.send_error(404)

        def stream(self, events):
            self.answer("text/event-stream", "".join(f"data: {json.dumps(each)}\n\n" for each in events))

        def answer(self, kind, text):
            self.send_response(200)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
