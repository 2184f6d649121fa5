"""The baseline through a real gateway, for an agent whose own policy only observes."""

import pytest

from tests.visto.gateway.test_conversations import with_neither

pytestmark = pytest.mark.slow
BASELINE = """
name: company
rules:
  - {name: never, tool: secret, effect: deny}
  - {name: leak, tool: send, seen: [web], effect: ask}
kinds: {web: [search]}
"""


@pytest.fixture
def bound(desk):
    desk.put("policies/loose", text="{name: loose, mode: observe}")
    desk.put(f"agents/{desk.name}", policy="loose")
    desk.put("policies/company", text=BASELINE, baseline=True)
    yield desk
    # The server is shared.
    desk.put("policies/company", text="name: company", baseline=False)


def test_it_binds_the_list_of_tools_and_each_call(bound):
    upstream = bound.add("new")
    listed = {tool.name for tool in bound.talk(lambda client: client.list_tools()).tools}
    assert ("send" in listed, "secret" in listed) == (True, False)
    assert "From the baseline company" in bound.call("secret")
    # A tool may read a value of another type in a way that no rule has seen.
    assert "The tool would not accept it" in bound.call(to=7)
    assert "the policy looks at a run's earlier calls" in with_neither(bound, "search")
    assert bound.call("search") == "Found one"
    assert ("pending" in bound.call(to="ana"), upstream.sent) == (True, [])
    bound.approve()
    assert bound.call(to="ana") == "Sent to ana"
