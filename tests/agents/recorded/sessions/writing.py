"""Session files as each program writes them, and a way to read them with no database."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from io import BytesIO

from agents.recorded import files
from agents.recorded.source import Source

START = datetime(2026, 3, 2, 9, tzinfo=UTC)


def at(second):
    return (START + timedelta(seconds=second)).isoformat().replace("+00:00", "Z")


def jsonl(lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()


def read(*contents, names=()):
    """The runs, and what was passed over."""
    names = names or [f"file{number}" for number in range(1, len(contents) + 1)]
    sources = [
        Source(name, BytesIO(content if isinstance(content, bytes) else jsonl(content)))
        for name, content in zip(names, contents, strict=True)
    ]
    runs = list(files.read(sources))
    return runs, sum((source.passed_over for source in sources), Counter())


def one(*contents):
    (run,), _ = read(*contents)
    return run


def words(run):
    return [run.input, *(message.text for message in run.messages)]


def outcomes(run):
    return [(call.tool, call.status) for call in run.calls]


def claude(kind, second, content, message=None, **more):
    return {
        "type": kind,
        "sessionId": "s1",
        "uuid": f"{kind}-{second}",
        "cwd": "/srv/shop",
        "timestamp": at(second),
        "message": {"role": kind, "content": content, **(message or {})},
        **more,
    }


def prompt(second, text, **more):
    return claude("user", second, text, **more)


def answer(second, text, **more):
    return claude("assistant", second, [{"type": "text", "text": text}], {"id": f"m{second}"}, **more)


def use(second, call_id, tool="Bash", arguments=None, **more):
    block = {"type": "tool_use", "id": call_id, "name": tool, "input": arguments or {"command": call_id}}
    message = {"id": f"m{second}", "usage": {"input_tokens": 7, "output_tokens": 3}}
    return claude("assistant", second, [block], message, **more)


def result(second, call_id, text="ok", failed=False, **more):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": failed}
    return claude("user", second, [block], **more)
