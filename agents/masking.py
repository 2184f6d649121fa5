"""Runs and calls as people may see them: with redacted arguments masked, and their echoes too."""

import json
from collections.abc import Iterable
from copy import copy

from agents.models import Call, Run
from policies import versions
from policies.redaction import Redactor
from visto_core import canonical

_MOST_SOURCES = 200


def redactor(run: Run, calls: Iterable[Call] = ()) -> Redactor:
    """What was redacted when one of `calls` was judged stays so, whatever the policy says now."""
    calls = list(calls)
    version_ids = {run.agent.policy.current_id, *(call.policy_version_id for call in calls)}
    names = {name for version_id in version_ids if version_id for name in versions.load(version_id).redact}
    names.update(run.redacted)
    if not names:
        return Redactor(())
    stored = run.calls.values_list("arguments_json", "asked_json")[:_MOST_SOURCES]
    sources = [json.loads(text) for pair in stored for text in pair if text]
    return Redactor(names, *(call.arguments for call in calls), *sources)


def masked(run: Run, calls: Iterable[Call] = ()) -> tuple[Run, list[Call]]:
    """Copies to show. Never save them."""
    calls = list(calls)
    mask = redactor(run, calls).mask
    run = copy(run)
    for field in ("input", "final_output", "error", "labels"):
        setattr(run, field, mask(getattr(run, field)))
    shown = [copy(call) for call in calls]
    for call in shown:
        call.run = run
        for field in ("reason", "error", "message"):
            setattr(call, field, mask(getattr(call, field)))
        for field in ("arguments_json", "asked_json", "result_json"):
            if text := getattr(call, field):
                setattr(call, field, canonical.dumps(mask(json.loads(text))))
    return run, shown


def masked_call(call: Call) -> Call:
    return masked(call.run, [call])[1][0]
