import pytest
from playwright.sync_api import expect

from tests.browser.desk import POLICY

pytestmark = [pytest.mark.slow, pytest.mark.long]

RULE = "  - {name: order, tool: pay, after: {tool: quot}, effect: deny}\n"


def write(page, change):
    page.get_by_label("Policy, in YAML or JSON").fill(change(page.locator("[name=source]").input_value()))


def test_admin_corrects_a_rule_tries_it_saves_and_restores(desk, enter):
    page = enter("ada", "/admin/policies/1/edit/")
    write(page, lambda text: text + RULE)
    expect(page.locator(".problem")).to_contain_text("Did you mean quote?")
    expect(page.locator(".cm-line:has(.cm-lintRange-error)")).to_contain_text("quot}")
    expect(page.locator(".cm-lineNumbers")).to_contain_text("12")

    write(page, lambda text: text.replace("quot}", "quote}"))
    expect(page.locator("#checked")).to_contain_text("Refuses pay unless quote")
    page.get_by_label("Tool", exact=True).fill("pay")
    page.get_by_label("Arguments").fill('{"amount": 1}')
    page.get_by_role("button", name="Try it").click()
    expect(page.locator("#trial-answer")).to_contain_text("Refused: order")
    page.get_by_role("button", name="Backtest").click()
    expect(page.locator("#backtest")).to_contain_text("Calls refused")
    write(page, lambda text: text + "# why\n")
    for answer in ("#trial-answer", "#backtest"):
        expect(page.locator(answer)).to_contain_text("has changed")

    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Version 2").click()
    expect(page.locator("#changed .added").first).to_contain_text("name: order")
    page.go_back()
    page.get_by_role("link", name="Version 1").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Restore").click()
    expect(page.get_by_role("status")).to_contain_text("Version 3 is now in force")
    assert "order" not in desk.cli("policy", "export", "desk")


def test_keys_values_and_known_tools_are_offered_where_they_fit(bot, enter):
    bot.ask("only_seen_in_a_call")
    page = enter("ada", "/admin/policies/add/")
    for typed, offered in [
        ("max_iter", ["max_iterations"]),
        ("allowed_tools: [search, only_s", ["only_seen_in_a_call"]),
        ("allowed_tools:\n  - only_s", ["only_seen_in_a_call"]),
        ("rules:\n  - name: a\n    eff", ["effect"]),
        ("rules:\n  - {name: a, effect: de", ["deny"]),
        ("rules:\n  - name: a\n    approval: {quorum: 2, four", ["four_eyes"]),
        ("rules:\n  - after:\n      wit", ["within"]),
    ]:
        write(page, lambda _text, typed=typed: typed)
        page.keyboard.press("Control+Space")
        expect(page.get_by_role("listbox").get_by_role("option")).to_have_text(offered)


def test_going_back_to_a_draft_after_a_colleagues_change_is_a_conflict(desk, enter):
    # A policy of its own, since another test counts the versions of the first.
    (desk.root / "shared.yaml").write_text(POLICY.replace("name: desk", "name: shared"))
    desk.cli("policy", "apply", "shared.yaml")
    mine, theirs = (enter("ada", "/admin/policies/2/edit/") for _ in range(2))
    mine.on("dialog", lambda dialog: dialog.accept())
    write(mine, lambda text: text.replace("[card]", "[card, iban]"))
    mine.get_by_role("link", name="Inbox").click()
    write(theirs, lambda text: text.replace("5000", "4000"))
    theirs.get_by_role("button", name="Save").click()

    mine.go_back()
    expect(mine.locator("#kept")).to_be_visible()
    mine.get_by_role("button", name="Save").click()
    expect(mine.locator(".conflict .added")).to_contain_text("4000")
    mine.get_by_role("button", name="Save").click()
    stored = desk.cli("policy", "export", "shared")
    assert ("iban" in stored, "4000" in stored) == (True, True)
    mine.get_by_role("link", name="Edit").click()
    expect(mine.locator("#kept")).to_be_hidden()
