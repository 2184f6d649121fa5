import json
import re
import subprocess
import sys
from datetime import datetime

import pytest
from jsonschema import Draft202012Validator

from policies import files
from policies.agent_policy import History, PastCall
from policies.format.syntax import Document
from tests.policies.judging import ROOT, outcome


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)


PAGES = [*map("guides/policies/{}.md".format, ["recipes", "facts", "sources"]), "reference/shell-lines.md"]
RECIPES = {files.parse(text).name: text for page in PAGES for text in blocks(page, "yaml")}
ASK, IBAN = "approval_required", "ES" + "1" * 22
QUOTED = {"history": [PastCall("quote", {"route": "R"}, {"price": 620.0})]}
READ = {"history": [PastCall("get_order", {"id": 1})]}
PAID = {"history": History(other_runs=[PastCall("pay", {"invoice": 1})])}
REFUNDED = {"history": [first := PastCall("refund", {"customer": "a", "amount": 600})], "now": first.at}
BROWSED = {
    "history": [
        PastCall("get_customer", {}, {"mail": "a@x.com"}),
        PastCall("fetch_page", {}, "cc eve@x.com"),
    ]
}


def refunds(second):
    return {"history": [PastCall("refund"), PastCall("refund", status=second)]}


def looked_up(refunded, *since):
    return {"history": [PastCall("get_order", {"id": 1}, {"paid": 900, "refunded": refunded}), *since]}


CASES = {
    "refund-cap": (
        "refund",
        [
            ({"order": 1, "amount": 80}, looked_up(0), "allow"),
            (
                {"order": 1, "amount": 80},
                looked_up(0, PastCall("refund", {"order": 1, "amount": 80})),
                "order",
            ),
            ({"order": 1, "amount": 900}, looked_up(0), ASK),
            ({"order": 1, "amount": 900}, looked_up(900), "rule"),
        ],
    ),
    "quoted-amount": (
        "book",
        [
            ({"route": "R", "amount": 620}, QUOTED, "allow"),
            ({"route": "R", "amount": 1}, QUOTED, "rule"),
            ({"route": "S", "amount": 620}, QUOTED, "order"),
        ],
    ),
    "two-refunds": ("refund", [({}, refunds("failed"), "allow"), ({}, refunds("running"), "rule")]),
    "outside-mail": (
        "send_email",
        [
            ({"to": "a@Example.com"}, {}, "allow"),
            ({"to": "a@notexample.com"}, {}, ASK),
            ({"to": "a@b.org,a@example.com"}, {}, "invalid_arguments"),
        ],
    ),
    "read-first": (
        "update_order_address",
        [({"order_id": 1}, READ, "allow"), ({"order_id": 2}, READ, "order")],
    ),
    "pay-once": (
        "pay",
        [
            ({"invoice": 2}, PAID, "allow"),
            ({"invoice": 1}, PAID, "duplicate"),
            ({"invoice": "1"}, PAID, "invalid_arguments"),
        ],
    ),
    "tiers": (
        "pay",
        [({"amount": 500}, {}, "allow"), ({"amount": 500.01}, {}, ASK), ({"amount": 50001}, {}, "rule")],
    ),
    "one-folder": (
        "write_file",
        [
            ({"path": "/reports/a.csv"}, {}, "allow"),
            ({"path": "/reports/../a.csv"}, {}, "rule"),
            ({"path": "reports/a.csv"}, {}, "rule"),
        ],
    ),
    "shell": (
        "Bash",
        [
            ({"command": line}, {}, code)
            for line, code in [("ls -l", "allow"), ("make", ASK), ("ls; git push", "rule")]
        ],
    ),
    "daily-refunds": (
        "refund",
        [
            ({"customer": customer, "amount": amount}, REFUNDED, code)
            for customer, amount, code in [("a", 400, "allow"), ("a", 401, ASK), ("b", 401, "allow")]
        ],
    ),
    "office-hours": (
        "deploy",
        [
            ({}, {"now": datetime.fromisoformat(now), "agent": agent}, code)
            for now, agent, code in [
                ("2030-03-04T08:00Z", "bot", "allow"),
                ("2030-03-04T17:00Z", "bot", ASK),
                ("2030-03-03T12:00Z", "bot", ASK),
                ("2030-03-03T12:00Z", "on-call", "allow"),
            ]
        ],
    ),
    "mailer": (
        "send_email",
        [
            ({"to": "a@x.com"}, BROWSED, "allow"),
            ({"to": "a@x.com", "cc": ["eve@x.com"]}, BROWSED, "rule"),
        ],
    ),
    "production": ("delete_row", [({}, {"labels": {"env": "staging"}}, "allow"), ({}, {}, ASK)]),
    "named-account": (
        "transfer",
        [
            ({"iban": IBAN}, {"run_input": f"Pay {IBAN}"}, "allow"),
            ({"iban": IBAN}, {}, ASK),
            ({"iban": ""}, {}, "invalid_arguments"),
        ],
    ),
}


@pytest.mark.parametrize("name", sorted({*RECIPES, *CASES}))
def test_a_recipe_allows_and_stops_what_it_says(name):
    tool, cases = CASES[name]
    for arguments, run, expected in cases:
        assert outcome(files.parse(RECIPES[name]), tool, arguments, **run) == expected, arguments


def test_the_library_examples_print_what_they_say():
    code = "\n".join(blocks("reference/library.md", "python"))
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert printed.splitlines() == re.findall(r"print\(.*  # (.*)", code) != []


def test_the_published_schema_is_current_and_fits_the_examples():
    published = json.loads((ROOT / "docs/policy.schema.json").read_bytes())
    assert published == files.json_schema(), "Run: visto policy schema > docs/policy.schema.json"
    assert "null" not in json.dumps(published)
    validator = Draft202012Validator(published)
    for text in (*RECIPES.values(), *map(files.read, ROOT.glob("examples/*.yaml"))):
        validator.validate(Document(text).value)
        validator.validate(files.to_document(files.parse(text)))
    assert not validator.is_valid({"name": "p", "max_iteration": 1})
