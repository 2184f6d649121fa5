"""Wording a delivery at the moment it is sent, from masked values only."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.utils import formats, timezone
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from agents import masking
from approvals.notifications.models import ASKING, Delivery, DeliveryStatus, Event
from approvals.review import inbox
from policies.summaries import summary
from visto_core.actors import VISTO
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


def compose(delivery: Delivery) -> Message:
    run, call, approval = delivery.run, delivery.call, delivery.approval
    title, lines, url = delivery.get_event_display(), [], f"{settings.PUBLIC_URL}/admin/"
    data: dict[str, Any] = {}
    if run:
        title, url = f"{title}: {run.agent.name}", f"{url}runs/{run.id}/"
        data |= {"agent": run.agent.name, "run": str(run.id)}
    if call:
        sentence = summary(
            call.run.agent.current_policy, call.tool, masking.shown([call], to=VISTO)[0].arguments
        )
        title, lines = f"{title} · {call.tool}", [_inert(sentence)]
        data |= {"call": str(call.id), "tool": call.tool, "summary": lines[0]}
    is_doubtful = bool(approval and approval.run.restored_at)
    # Of such a call, "it did not run" is not known.
    if not (is_doubtful and delivery.event == Event.EXPIRED):
        lines.append(_explanation(delivery.event))
    if approval:
        if is_doubtful:
            lines.append(_("Visto was restored from a backup. This call may already have run since."))
            data["may_have_run"] = True
        url = approval.url
        data |= {"approval": str(approval.id), "expires_at": approval.expires_at.isoformat()}
        if delivery.event in ASKING:
            deadline = formats.date_format(timezone.localtime(approval.expires_at), "j M Y, H:i T")
            lines.append(_("Decide by %(time)s.") % {"time": deadline})
    elif delivery.event == Event.UNKNOWN:
        url = f"{settings.PUBLIC_URL}/admin/unknown/"
    return Message(_inert(title), lines, url, {**data, "url": url})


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


def _explanation(event: str) -> str:
    sentences: dict[str, str] = {
        Event.REQUESTED: _("This call will not run until it is approved."),
        Event.ESCALATED: _("Nobody has decided yet, so more people are asked."),
        Event.EXPIRING: _("If nobody decides soon, this call will not run."),
        Event.EXPIRED: _("The time ran out, so this call did not run."),
        Event.BLOCKED: _("The run reached a limit of its policy and was stopped."),
        Event.UNKNOWN: _("This call started and never reported. Find out what happened and record it."),
        Event.TEST: _("This channel works."),
    }
    return sentences[event]


def _inert(text: str) -> str:
    """An agent's URL is broken up, so that it cannot pass for Visto's link."""
    cut = text[:_LONGEST] + ("…" if len(text) > _LONGEST else "")
    return spelled_out(cut).replace("://", "[:]//")
