"""The gateway asks the requester by elicitation. The contract suite has the plain yes and no."""

import json

import httpx
from mcp_types import CLIENT_CAPABILITIES_META_KEY

from tests.visto.gateway import by_hand

SURE = {"name": "sure", "tool": "send", "effect": "ask", "approval": {"by": "requester"}}


def test_only_the_reply_to_the_question_that_was_put_is_a_yes(desk):
    upstream = desk.add()
    policy = {"name": desk.name, "allowed_tools": ["send"], "redact": ["card"], "rules": [SURE]}
    desk.put(f"policies/{desk.name}", text=json.dumps(policy))
    desk.put(f"agents/{desk.name}", policy=desk.name)
    key = {"Authorization": f"Bearer {desk.key}"}

    def call(run="main", capabilities=("elicitation",), **more):
        body, headers = by_hand.tool_call("send", {"to": "ana", "card": "4111111111111111"})
        body["params"]["_meta"][CLIENT_CAPABILITIES_META_KEY] = {name: {} for name in capabilities}
        body["params"] |= more
        headers |= {**key, "Visto-Run": run, "Visto-On-Behalf-Of": "carla"}
        answer = httpx.post(f"{desk.site.url}/mcp?wait=0", json=body, headers=headers, timeout=60).text
        return json.loads(answer[answer.index("{") :].partition("\n")[0])["result"]

    assert "no way to ask" in call("plain", capabilities=())["content"][0]["text"]
    asked, yes = call(), {"confirm": {"action": "accept", "content": {"confirm": True}}}
    message = asked["inputRequests"]["confirm"]["params"]["message"]
    assert ("ana" in message, "4111" in message) == (True, False)

    (approval,) = desk.admin.get("approvals", params={"agent": desk.name, "by": "requester"}).json()[
        "results"
    ]
    address = f"approvals/{approval['id']}/confirm"
    assert desk.admin.post(address, json={"digest": approval["digest"]}, headers=key).status_code == 403
    assert call(requestState="visto-confirm-1", inputResponses=yes)["resultType"] == "input_required"
    assert (
        call("other", requestState=asked["requestState"], inputResponses=yes)["resultType"]
        == "input_required"
    )
    assert upstream.sent == []
    assert call(requestState=asked["requestState"], inputResponses=yes)["content"][0]["text"] == "Sent to ana"
