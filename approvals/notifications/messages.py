"""Wording a delivery at the moment it is sent, from masked values only."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.utils import formats, timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from agents import masking
from agents.models import CallStatus
from approvals.models import Approval
from approvals.notifications.models import ASKING, Delivery, DeliveryStatus, Event
from approvals.review import inbox
from policies import versions
from policies.engine.summaries import summary
from policies.models import PolicyVersion
from visto_core.actors import COMMAND_LINE, VISTO
from visto_core.invisible import spelled_out

_LONGEST = 1000


@dataclass(frozen=True)
class Message:
    title: str
    lines: list[str]
    url: str
    data: dict[str, Any]


@dataclass(frozen=True)
class Receipt:
    """What became of a message that did not fail."""

    status: DeliveryStatus = DeliveryStatus.SENT
    problem: str = ""


def of(delivery: Delivery) -> Message | None:
    return digest(delivery) if delivery.is_digest else compose(delivery)


def compose(delivery: Delivery) -> Message:
    if delivery.policy_version:
        return _of_policy(delivery.policy_version)
    if delivery.event in (Event.CHECKPOINT, Event.NO_CHECKPOINT):
        return _of_checkpoint(delivery)
    if delivery.event == Event.PROPOSED:
        return _of_proposal(delivery.facts or {})
    run, call, approval = delivery.run, delivery.call, delivery.approval
    title, lines, url = delivery.get_event_display(), [], f"{settings.PUBLIC_URL}/admin/"
    data: dict[str, Any] = {**(delivery.facts or {})}
    if run:
        title, url = f"{title}: {run.agent.name}", f"{url}runs/{run.id}/"
        data |= {"agent": run.agent.name, "run": str(run.id)}
        shown = masking.of(call or run).row(run)
        data |= {"external_id": shown.external_id or None, "labels": shown.labels}
    if call:
        sentence = summary(call.summarized_by, call.tool, masking.shown([call], to=VISTO)[0].arguments)
        title, lines = f"{title} · {call.tool}", [_inert(sentence)]
        data |= {"call": str(call.id), "tool": call.tool, "summary": lines[0]}
    is_doubtful = bool(approval and approval.run.restored_at)
    # Of such a call, "it did not run" is not known.
    if not (is_doubtful and delivery.event == Event.EXPIRED):
        lines.append(_explanation(delivery.event) % {"person": _inert(data.get("decided_by", ""))})
    if run and delivery.event == Event.FINISHED:
        lines.append(_("Status: %(status)s") % {"status": run.get_status_display()})
        data["status"] = run.status
    if delivery.event == Event.CALL_FINISHED:
        lines.append(_("Status: %(status)s") % {"status": CallStatus(data["status"]).label})
    if approval:
        if is_doubtful:
            lines.append(_("Visto was restored from a backup. This call may already have run since."))
            data["may_have_run"] = True
        url = approval.url
        data |= {"approval": str(approval.id), "expires_at": approval.expires_at.isoformat()}
        if delivery.event in ASKING:
            lines.append(decide_by(approval))
    elif delivery.event == Event.UNKNOWN:
        url = f"{settings.PUBLIC_URL}/admin/unknown/"
    return Message(_inert(title), lines, url, {**data, "url": url})


def decide_by(approval: Approval) -> str:
    deadline = formats.date_format(timezone.localtime(approval.runs_out_at), "j M Y, H:i T")
    return _("Decide by %(time)s.") % {"time": deadline}


def digest(delivery: Delivery) -> Message | None:
    """None if it would ask for decisions, and none is needed any longer."""
    assert delivery.run
    agent, admin = delivery.run.agent, f"{settings.PUBLIC_URL}/admin/"
    title = _("%(event)s: more from %(agent)s") % {"event": delivery.get_event_display(), "agent": agent.name}
    lines = [_("This has happened again, so it is told in one message instead of many.")]
    url = (
        f"{admin}unknown/"
        if delivery.event == Event.UNKNOWN
        else f"{admin}runs/?{urlencode({'agent': agent})}"
    )
    if delivery.event in ASKING:
        waiting = inbox.waiting(VISTO).filter(call__live_agent=agent)
        if not (count := waiting.count()):
            return None
        words = ngettext(
            "%(count)d call of this agent is waiting for approval.",
            "%(count)d calls of this agent are waiting for approval.",
            count,
        )
        lines.append(words % {"count": count})
        url = f"{admin}approvals/?{urlencode({'agent': agent})}"
    return Message(_inert(title), lines, url, {})


def _of_policy(version: PolicyVersion) -> Message:
    """As of that version, whatever has become of the policy since."""
    earlier = PolicyVersion.objects.filter(policy=version.policy_id, number=version.number - 1).first()
    policy, before = versions.load(version.pk), versions.load(earlier.pk) if earlier else None
    author = _("The command line") if version.author == str(COMMAND_LINE) else version.author
    words = {"person": author, "policy": policy.name, "number": version.number}
    title = f"{Event.POLICY_CHANGED.label}: {policy.name}"
    lines = [_("%(person)s applied version %(number)d of the policy %(policy)s.") % words]
    if policy.observes and not (before and before.observes):
        title = _("Policy NOT ENFORCED: %(policy)s now only observes") % words
        lines.insert(0, _("Its mode is now observe: calls that it would refuse or hold will run."))
    elif policy.observes:
        lines.append(_("It still only observes."))
    elif before and before.observes:
        lines.append(_("It is now enforced."))
    url = f"{settings.PUBLIC_URL}/admin/policies/{version.policy_id}/versions/{version.number}/"
    data = {"policy": policy.name, "policy_version": version.number, "changed_by": version.author, "url": url}
    data |= {"mode": policy.mode, "previous_mode": before.mode if before else None}
    if before and before.name != policy.name:
        lines.append(_("It was called %(name)s.") % {"name": before.name})
        data["previous_name"] = before.name
    return Message(_inert(title), [_inert(line) for line in lines], url, data)


def _of_proposal(facts: dict[str, Any]) -> Message:
    url = f"{settings.PUBLIC_URL}/admin/proposals/{facts['proposal']}/"
    line = _("%(author)s proposed a change to the set-up. It waits for a second admin.") % facts
    return Message(str(Event.PROPOSED.label), [_inert(line)], url, {**facts, "url": url})


def _of_checkpoint(delivery: Delivery) -> Message:
    facts, url = delivery.facts or {}, f"{settings.PUBLIC_URL}/admin/audit/"
    if delivery.event == Event.CHECKPOINT:
        advice = _("Keep the next line where the administrators of Visto cannot change it.")
        lines = [advice, json.dumps(facts["checkpoint"])]
    else:
        lines = [_("Nothing was signed. Have this looked into now:"), _inert(facts["problem"])]
    return Message(delivery.get_event_display(), lines, url, {**facts, "url": url})


def _explanation(event: str) -> str:
    sentences: dict[str, str] = {
        Event.REQUESTED: _("This call will not run until it is approved."),
        Event.ESCALATED: _("Nobody has decided yet, so more people are asked."),
        Event.EXPIRING: _("If nobody decides soon, this call will not run."),
        Event.EXPIRED: _("The time ran out, so this call did not run."),
        Event.UNREACHABLE: _("Too few people can both see and decide this call. Check teams and groups."),
        Event.APPROVED: _("%(person)s approved this call."),
        Event.REJECTED: _("%(person)s rejected this call."),
        Event.FINISHED: _("This run is over."),
        Event.CALL_FINISHED: _("This call is over."),
        Event.BLOCKED: _("The run reached a limit of its policy and was stopped."),
        Event.UNKNOWN: _("This call started and never reported. Find out what happened and record it."),
        Event.CONTRADICTED: _(
            "The agent's report contradicts the record. Check whether this was done twice, or not at all."
        ),
        Event.TEST: _("This channel works."),
    }
    return sentences[event]


def _inert(text: str) -> str:
    """An agent's URL is broken up, so that it cannot pass for Visto's link."""
    cut = text[:_LONGEST] + ("…" if len(text) > _LONGEST else "")
    return spelled_out(cut).replace("://", "[:]//")
