import json

import pytest

from tests.conftest import set_policy

RULES = [
    {"name": "quote-first", "tool": "book", "after": {"tool": "quote", "same": ["id"]}, "effect": "deny"},
    {"name": "once", "tool": "book", "once": {"same": ["id"]}, "effect": "deny"},
    {"name": "price", "tool": "quote", "when": "calls.exists(c, c.result == 'dear')", "effect": "ask"},
]


@pytest.mark.parametrize("limit", [{}, {"max_calls_per_minute": 5}])
def test_a_backtest_of_the_policy_in_force_agrees_with_the_gate(visto, runtime, tmp_path, limit):
    policy = {"allowed_tools": ["*"], "rules": RULES, **limit}
    set_policy(**policy)
    decisions = []
    for route in (1, 1, 2):
        run = runtime.start()
        for tool in ("book", "quote", "book", "quote"):
            call = runtime.ask(run, tool, {"id": route}, cost_usd="0.10")
            decisions.append(call["decision"])
            runtime.report(call, result="dear" if route == 1 else "cheap")
    (tmp_path / "p.json").write_text(json.dumps({"name": "draft", "mode": "observe", **policy}))
    report = visto("policy", "backtest", tmp_path / "p.json", "--agent", "bot", "--json")
    assert [report[key] for key in ("allow", "ask", "deny")] == list(
        map(decisions.count, ("allow", "wait", "deny"))
    )


def test_an_agents_page_compares_labels_and_counts_the_streak(runtime, operator):
    for version, decide in [
        (1, operator.approve),
        (1, operator.reject),
        (2, operator.approve),
        (2, operator.approve),
    ]:
        run = runtime.start(labels={"prompt": version})
        call = runtime.ask(run, "pay")
        decide(call)
        ran = runtime.report(runtime.ask_again(call), result="ok").status_code == 200
        runtime.post(f"runs/{run}/finish", goal_achieved=ran)
    page = operator.browser.get(f"/admin/agents/{runtime.agent.pk}/").context
    assert page["comparison"][0][1:] == (0.5, 1.0, 50)
    assert page["streaks"] == [("pay", 2)]
    assert [value for _, value in page["charts"][0].days] == [0.75]
