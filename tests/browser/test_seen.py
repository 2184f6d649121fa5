"""The way to a held call, and vouching, in a browser."""

import json

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

pytestmark = [pytest.mark.slow, pytest.mark.long]

POLICY = {
    "name": "desk",
    "allowed_tools": ["*"],
    "kinds": {"untrusted": ["fetch"], "private": ["crm__*"], "outward": ["fetch", "send_email"]},
    "rules": [{"name": "leak", "kind": "outward", "seen": ["untrusted", "private"], "effect": "ask"}],
}
MAIL = {"to": "ana@example.com", "subject": "Your order", "body": "It leaves tomorrow at nine."}


def test_an_operator_reads_a_result_and_vouches_for_it(desk, bot, enter):
    (desk.root / "kinds.json").write_text(json.dumps(POLICY))
    desk.cli("policy", "apply", "kinds.json")
    for call, result in [
        (bot.ask("fetch", url="https://carrier.example/hours"), "We open at nine.\n" * 40 + "x" * 300),
        (bot.ask("crm__get_customer", name="Ana"), {"email": "ana@example.com"}),
    ]:
        bot.api.post(f"calls/{call['id']}/result", json={"result": result})
    held = bot.ask("send_email", **MAIL)
    page = enter("olga", f"/admin/approvals/{held['approval']['id']}/")
    expect(page.locator(".way .badge")).to_have_text(["untrusted", "private"])
    page.get_by_text("Read its result").click()
    page.get_by_label("I have read it").check()
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert Axe().run(page).violations_count == 0
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.get_by_text("Approved send_email.")).to_be_visible()
    assert bot.ask("send_email", **MAIL)["decision"] == "allow"
