"""Audit entries as sentences."""

from dataclasses import dataclass
from typing import Any

from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from audit import browsing, log
from audit.models import Entry
from visto.admin.wording.holds import CAUSES
from visto.templatetags.visto import visible

SENTENCES = {
    "policy.violation": _("A call to %(tool)s by %(agent)s was refused"),
    "policy.observed": _("A call to %(tool)s by %(agent)s would have been stopped"),
    "policy.applied": _("%(actor)s applied version %(policy_version)s of the policy %(policy)s"),
    "approval.approved": _("%(actor)s approved %(tool)s for %(agent)s"),
    "approval.rejected": _("%(actor)s rejected %(tool)s for %(agent)s"),
    "approval.voted": _("%(actor)s voted for %(tool)s, which needed more approvals"),
    "approval.edited": _("%(actor)s edited the arguments of %(tool)s"),
    "approval.expired": _("The request for %(tool)s expired"),
    "approval.cancelled": _("The request for %(tool)s was cancelled when its run closed"),
    "approval.escalated": _("The request for %(tool)s was escalated to %(groups)s"),
    "call.started": _("%(agent)s started the approved call to %(tool)s"),
    "call.executed": _("%(agent)s reported the result of %(tool)s"),
    "call.unknown": _("%(agent)s never reported the result of %(tool)s"),
    "call.settled": _("%(actor)s recorded what became of %(tool)s"),
    "call.revealed": _("%(actor)s looked at the masked values of %(tool)s"),
    "run.finished": _("A run of %(agent)s ended"),
    "run.imported": _("%(actor)s imported runs of %(agent)s: %(runs)s in all"),
    "agent.added": _("%(actor)s added the agent %(agent)s"),
    "agent.changed": _("%(actor)s changed the agent %(agent)s"),
    "agent.paused": _("%(actor)s paused %(agent)s"),
    "agent.resumed": _("%(actor)s resumed %(agent)s"),
    "key.issued": _("%(actor)s issued a key for %(agent)s"),
    "key.revoked": _("%(actor)s revoked a key of %(agent)s"),
    "token.issued": _("%(actor)s issued a token for %(user)s"),
    "token.revoked": _("%(actor)s revoked a token of %(user)s"),
    "user.added": _("%(actor)s added %(user)s with the role %(role)s"),
    "user.changed": _("%(actor)s changed the account of %(user)s, whose role is %(role)s"),
    "user.password_changed": _("%(actor)s changed the password of %(user)s"),
    "user.logged_in": _("%(actor)s logged in"),
    "user.logged_out": _("%(actor)s logged out"),
    "user.login_failed": _("A login as %(user)s failed"),
    "user.locked_out": _("%(user)s was locked out after too many failed logins"),
    "user.unlocked": _("%(actor)s lifted the lock-out of %(user)s"),
    "tool.added": _("%(actor)s added the tool %(tool)s"),
    "tool.changed": _("%(actor)s changed the tool %(tool)s"),
    "channel.added": _("%(actor)s added the channel %(channel)s"),
    "channel.changed": _("%(actor)s changed the channel %(channel)s"),
    "channel.removed": _("%(actor)s removed the channel %(channel)s"),
    "audit.exported": _("%(actor)s exported the log as %(format)s"),
    "audit.erased": _("%(actor)s erased the data of earlier entries: %(count)s in all"),
}
_HELD = _("A call to %(tool)s by %(agent)s was held for approval")
_EDIT_REFUSED = _("An edit of %(tool)s by %(actor)s was refused")
_RUN_ERASED = _("%(actor)s erased the data of a run of %(agent)s")
_UNKNOWN = _("%(actor)s recorded %(action)s")

# A badge's class and its label, by the last word of an action or by a status.
_BADGES = {
    "approved": ("approved", _("Approved")),
    "rejected": ("rejected", _("Rejected")),
    "expired": ("expired", _("Expired")),
    "cancelled": ("cancelled", _("Cancelled")),
    "pending": ("pending", _("Pending")),
    "violation": ("denied", _("Refused")),
    "observed": ("info", _("Observed")),
    "unknown": ("unknown", _("Unknown")),
    "succeeded": ("succeeded", _("Succeeded")),
    "completed": ("completed", _("Completed")),
    "blocked": ("blocked", _("Blocked")),
    "failed": ("failed", _("Failed")),
    "login_failed": ("failed", _("Failed")),
    "locked_out": ("failed", _("Locked out")),
}


@dataclass(frozen=True)
class Told:
    entry: Entry
    data: dict[str, Any] | None
    sentence: SafeString
    # The cause, the rule and the comment, where there are any.
    notes: str
    badge: tuple[str, object] | None
    # Of a hold: the entry that ended it.
    outcome: Entry | None


def tell(entries: list[Entry]) -> list[Told]:
    outcomes = browsing.outcomes(entries)
    return [_tell(entry, outcomes.get(entry.sequence)) for entry in entries]


def _tell(entry: Entry, outcome: Entry | None) -> Told:
    stored = entry.data
    data, is_hold = stored or {}, browsing.is_hold(entry)
    wording = SENTENCES.get(entry.action, _UNKNOWN)
    state = str(data.get("status") or entry.action.rpartition(".")[2])
    if is_hold:
        wording, state = _HELD, outcome.action.rpartition(".")[2] if outcome else "pending"
    elif entry.action == "policy.violation" and not entry.actor.startswith("agent:"):
        wording = _EDIT_REFUSED
    elif entry.action == "audit.erased" and entry.run:
        wording = _RUN_ERASED
    causes: dict[Any, Any] = CAUSES
    notes = [
        "" if is_hold else causes.get(entry.code, entry.code),
        data.get("rule") and gettext("Rule %(rule)s") % {"rule": _short(data["rule"])},
        data.get("comment") and f"“{_short(data['comment'], 140)}”",
        stored is None and gettext("Data erased"),
    ]
    sentence = mark_safe(escape(wording) % _Words(entry, stored))
    return Told(
        entry, stored, sentence, " · ".join(str(note) for note in notes if note), _BADGES.get(state), outcome
    )


class _Words:
    """What fills a sentence's gaps, escaped. A payload may be erased, or lack a field."""

    def __init__(self, entry: Entry, data: dict[str, Any] | None) -> None:
        actors = {log.SYSTEM: "Visto", log.COMMAND_LINE: gettext("The command line")}
        self.absent = gettext("(erased)") if data is None else gettext("(not recorded)")
        self.values = {
            **(data or {}),
            "actor": actors.get(entry.actor, entry.actor),
            "agent": entry.agent or gettext("all agents"),
            "tool": entry.tool,
            "action": entry.action,
        }

    def __getitem__(self, name: str) -> str:
        value = self.values.get(name)
        if value in (None, "", []):
            return escape(self.absent)
        text = ", ".join(map(str, value)) if isinstance(value, list) else value
        markup = "<code>{}</code>" if name in ("tool", "action") else "<b><bdi>{}</bdi></b>"
        return format_html(markup, visible(_short(text)))


def _short(value: object, length: int = 130) -> str:
    return Truncator(str(value)[: length + 1]).chars(length)
