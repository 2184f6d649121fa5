import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

RULE = """rules:
  - name: coste-primero
    tool: reservar_vehiculo
    after: {tool: calcular_cost}
    effect: deny
"""


def test_admin_corrects_a_rule_tries_it_saves_and_restores(installation, visit):
    page = visit(installation.start("demo"), "admin", path="/admin/policies/")
    page.get_by_role("link", name="logistica").click()
    page.get_by_role("link", name="Edit").click()
    editor = page.get_by_label("Policy, in YAML or JSON")
    draft = editor.input_value() + RULE
    editor.fill(draft)
    expect(page.locator(".problem")).to_contain_text("Did you mean calcular_coste?")
    expect(page.locator(".lines .error")).to_contain_text("calcular_cost}")

    editor.fill(draft.replace("cost}", "coste}"))
    expect(page.locator("#checked")).to_contain_text("Refuses reservar_vehiculo unless calcular_coste")
    page.get_by_label("Tool").fill("reservar_vehiculo")
    page.get_by_role("button", name="Try it").click()
    expect(page.locator("#trial-answer")).to_contain_text("Refused: coste-primero")

    page.get_by_role("button", name="Save").click()
    page.get_by_role("link", name="Version 2").click()
    expect(page.locator(".diff .added").nth(1)).to_contain_text("coste-primero")
    page.go_back()
    page.get_by_role("link", name="Version 1").click()
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Restore").click()
    expect(page.get_by_role("status")).to_contain_text("Version 3 is now in force")
    assert "coste-primero" not in installation.cli("policy", "export", "logistica")
