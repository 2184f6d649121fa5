"""An upstream with the tools, resources and prompts that the MCP conformance suite asks a server to have."""

import asyncio
import json

from mcp.server.streamable_http import EventMessage, EventStore

from tests.visto.gateway.conftest import upstreams

text = upstreams.text
IMAGE = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="}
WORDS = {"type": "text", "text": "Buenos días"}
NOTE = {"type": "resource", "resource": {"uri": "test://note", "mimeType": "text/plain", "text": "A note"}}
CONTENT = {
    "test_simple_text": [WORDS],
    "test_image_content": [IMAGE],
    "test_audio_content": [AUDIO],
    "test_embedded_resource": [NOTE],
    "test_multiple_content_types": [WORDS, IMAGE, NOTE],
}
PROMPTS = {
    "test_simple_prompt": WORDS,
    "test_prompt_with_arguments": WORDS,
    "test_prompt_with_embedded_resource": NOTE,
    "test_prompt_with_image": IMAGE,
}
CHOICES, TITLED = ["active", "idle"], [{"const": "a", "title": "A"}, {"const": "b", "title": "B"}]
FORMS = {
    "test_elicitation": {"username": {"type": "string"}, "email": {"type": "string"}},
    "test_elicitation_sep1034_defaults": {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": CHOICES, "default": "active"},
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": {"type": "string", "enum": CHOICES},
        "titledSingle": {"type": "string", "oneOf": TITLED},
        "legacyEnum": {"type": "string", "enum": CHOICES, "enumNames": ["Active", "Idle"]},
        "untitledMulti": {"type": "array", "items": {"type": "string", "enum": CHOICES}},
        "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
    },
}
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}},
    "additionalProperties": False,
}
OTHERS = ["tool_with_logging", "tool_with_progress", "error_handling", "sampling", "reconnection"]


class Events(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        stream = self.events[int(last_event_id) - 1][0]
        for number, (its, message) in enumerate(self.events, 1):
            if number > int(last_event_id) and its == stream and message:
                await send_callback(EventMessage(message, str(number)))
        return stream


class Conformant(upstreams.Upstream):
    def __init__(self):
        super().__init__("old")
        names = [*CONTENT, *FORMS, *(f"test_{name}" for name in OTHERS)]
        self.tools = {name: {"description": name, "inputSchema": {"type": "object"}} for name in names}
        self.tools["json_schema_2020_12_tool"] = {"description": "Has a schema", "inputSchema": SCHEMA}

    async def answer(self, context, method, params):
        if method == "prompts/list":
            return {"prompts": [{"name": name, "description": name} for name in PROMPTS]}
        if method == "prompts/get":
            given = {"type": "text", "text": json.dumps(params.get("arguments"))}
            return {
                "messages": [{"role": "user", "content": each} for each in (PROMPTS[params["name"]], given)]
            }
        if method == "resources/read":
            body = {"blob": IMAGE["data"]} if "binary" in params["uri"] else {"text": params["uri"]}
            return {"contents": [{"uri": params["uri"], "mimeType": "text/plain", **body}]}
        return await super().answer(context, method, params)

    async def call(self, context, name, arguments, params):
        if name in FORMS:
            form = {
                "message": "Fill this in",
                "requestedSchema": {"type": "object", "properties": FORMS[name]},
            }
            return text(json.dumps(await upstreams.ask(context, "elicitation/create", form)))
        if name == "test_sampling":
            request = {"messages": [{"role": "user", "content": WORDS}], "maxTokens": 100}
            return text(json.dumps(await upstreams.ask(context, "sampling/createMessage", request)))
        if name == "test_reconnection":
            await context.close_sse_stream()
        for step in (0, 50, 100):
            if name == "test_tool_with_logging":
                await upstreams.log(context, f"At {step}")
            await context.session.report_progress(step, 100)
            await asyncio.sleep(0.05)
        return {"content": CONTENT.get(name, [WORDS]), "isError": name == "test_error_handling"}
