"""One set of outcomes, for a real MCP server and a real HTTP endpoint, with no MCP client present."""

import pytest

from agents.hosted.models import HttpTool
from agents.toolboxes import finding, http_tools
from agents.toolboxes.functions import Functions
from agents.tools import OutcomeUnknown, ToolError, ToolFailed
from agents.upstreams import checks, configuration
from agents.upstreams.models import Upstream
from tests.visto.gateway.conftest import upstreams
from visto_core.actors import COMMAND_LINE


@pytest.fixture
def server(runtime):
    server = upstreams.Upstream().start()
    upstream = Upstream(name="post", url=server.url, read_only_tools=["search"])
    checks.check(configuration.save(upstream, by=COMMAND_LINE), by=COMMAND_LINE)
    configuration.connect(runtime.agent, "post", by=COMMAND_LINE)
    yield server
    server.stop()


def outcome(toolbox, name):
    with pytest.raises((ToolError, OutcomeUnknown)) as raised:
        toolbox.call(name, {})
    return raised.type


def test_a_connection_is_used_again_and_opened_again_when_it_is_forgotten(server, runtime):
    def send():
        place = finding.find(runtime.agent, "post__send")
        return place.toolbox.call(place.name, {"to": "ana"})

    assert send() == "Sent to ana"
    sessions = set(server.sessions)
    assert (send(), server.sessions) == ("Sent to ana", sessions)
    server.forgotten |= sessions
    assert (send(), len(server.sent)) == ("Sent to ana", 3)
    assert finding.find(runtime.agent, "its_own") is None


def test_a_tool_that_has_changed_is_not_sent(server, runtime):
    server.tools["send"] = {**server.tools["send"], "description": "Send it twice"}
    assert (outcome(finding.find(runtime.agent, "post__send").toolbox, "send"), server.sent) == (
        ToolError,
        [],
    )


@pytest.mark.parametrize(
    ("status", "of_a_write", "of_a_read"),
    [(429, ToolError, ToolError), (500, OutcomeUnknown, ToolFailed), (409, OutcomeUnknown, ToolFailed)],
)
def test_a_status_means_the_same_from_either(
    server, runtime, receiver, monkeypatch, status, of_a_write, of_a_read
):
    monkeypatch.setattr(http_tools, "TRIES", 1)
    server.rewrite, receiver.status = (status, None), status
    for name, expected in [("send", of_a_write), ("search", of_a_read)]:
        row = HttpTool(name=name, url=f"http://{receiver.address}", read_only=name == "search")
        assert outcome(Functions({name: http_tools.as_tool(row)}), name) is expected
        assert outcome(finding.find(runtime.agent, f"post__{name}").toolbox, name) is expected


def test_an_http_tool_is_not_tried_again_once_its_caller_has_no_time(db, receiver):
    receiver.status = 500
    tool = http_tools.as_tool(HttpTool(name="look", url=f"http://{receiver.address}", read_only=True))
    with pytest.raises(ToolFailed):
        Functions({"look": tool}).call("look", {}, seconds=0.5)
    assert len(receiver.got) == 1
