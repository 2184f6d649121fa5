"""Any order of asks, decisions, reports, pauses, policy changes and time keeps the promises."""

from collections import Counter
from datetime import timedelta
from decimal import Decimal

from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from agents import pauses
from agents.models import Run
from approvals.upkeep import sweeper
from audit import log
from tests.conftest import POLICY, entries, set_policy
from visto_core.actors import COMMAND_LINE

PICK = st.integers(0, 20)


def test_the_call_protocol(runtime, operator, monkeypatch):
    clock, real_now, seen = [timedelta()], timezone.now, Counter()
    monkeypatch.setattr(timezone, "now", lambda: real_now() + clock[0])

    class Protocol(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.savepoint = transaction.savepoint()
            self.run = runtime.start()
            self.asked, self.calls, self.approved, self.allowed = {}, {}, {}, {}
            self.is_open, self.is_paused = True, False

        def teardown(self):
            log.verify()
            transaction.savepoint_rollback(self.savepoint)

        def pick(self, number):
            return list(self.calls.values())[number % len(self.calls)]

        @rule(
            id=st.sampled_from("ab"),
            tool=st.sampled_from(["pay", "pay", "search", "nope"]),
            amount=st.integers(1, 2),
        )
        def ask(self, id, tool, amount):
            self.ask_as("x", id, tool, {"amount": amount})

        @precondition(lambda self: self.calls)
        @rule(number=PICK, attempt=st.sampled_from("xy"))
        def ask_again(self, number, attempt):
            self.ask_as(attempt, *self.asked[self.pick(number)["id"]])

        def ask_as(self, attempt, id, tool, arguments):
            call = runtime.ask(self.run, tool, arguments, id=id, attempt=attempt, cost_usd="0.30")
            self.asked.setdefault(call["id"], (id, tool, arguments))
            self.calls[call["id"]] = call
            seen[tool, call["decision"]] += 1
            if call["decision"] == "allow":
                assert (self.is_open, self.is_paused) == (True, False)
                assert self.allowed.setdefault(call["id"], attempt) == attempt
                assert tool == "search" or call["arguments"] == self.approved[call["id"]]

        @precondition(lambda self: any(call["approval"] for call in self.calls.values()))
        @rule(
            number=PICK,
            choice=st.sampled_from(["approve", "approve", "edit", "reject"]),
            then_ask=st.booleans(),
        )
        def decide(self, number, choice, then_ask):
            held = [call for call in self.calls.values() if call["approval"]]
            call = held[number % len(held)]
            edit = {"arguments": {"amount": 2}} if choice == "edit" else {}
            response = operator.reject(call) if choice == "reject" else operator.approve(call, **edit)
            assert response.status_code in (200, 409)
            if response.status_code == 200:
                assert call["id"] not in self.approved
                self.approved[call["id"]] = None if choice == "reject" else response.json()["arguments"]
            if then_ask:
                self.ask_as("y", *self.asked[call["id"]])

        @precondition(lambda self: self.calls)
        @rule(number=PICK)
        def report(self, number):
            call = self.pick(number)
            assert runtime.report(call, result="ok").status_code == (
                200 if call["id"] in self.allowed else 409
            )

        @precondition(lambda self: len(self.calls) > 1)
        @rule(event=st.sampled_from(["an hour", "two days", "pause", "drop", "finish"]))
        def upset(self, event):
            if event == "pause":
                self.is_paused = not self.is_paused
                (pauses.pause if self.is_paused else pauses.resume)(None, by=COMMAND_LINE)
            elif event == "drop":
                set_policy(allowed_tools=POLICY["allowed_tools"])
            elif event == "finish":
                runtime.post(f"runs/{self.run}/finish")
                self.is_open = False
            else:
                clock[0] += timedelta(hours=1 if event == "an hour" else 48)
                sweeper.sweep()

        @invariant()
        def the_books_agree(self):
            run = Run.objects.get(pk=self.run)
            calls = list(run.calls.all())
            costing = [
                call
                for call in calls
                if call.status in ("pending", "approved", "running", "unknown", "succeeded")
            ]
            assert run.cost_usd == Decimal("0.30") * len(costing) <= 1
            assert run.iterations == len(calls) == len(self.calls)
            wanted = Counter({str(call.id): call.was_held + (call.status == "denied") for call in calls})
            assert Counter(entry.call for entry in entries("policy.violation")) == +wanted

    options = settings(
        derandomize=True,
        max_examples=30,
        stateful_step_count=25,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Protocol, settings=options)
    assert all(seen["pay", decision] for decision in ("allow", "wait", "deny", "in_doubt"))
