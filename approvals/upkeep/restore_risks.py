"""What a restore has taken back in time, for whoever is about to resume the agents."""

from collections import defaultdict
from dataclasses import dataclass, field

from django.utils.translation import gettext as _

from agents import pauses
from agents.models import OPEN, Agent, Run
from audit.actions import Action
from audit.models import Entry
from policies import baselines, versions
from policies.models import Policy
from visto_core.actors import Actor


@dataclass(frozen=True)
class Risk:
    kind: str
    # What may go wrong, and what to do about it.
    text: str
    details: list[str] = field(default_factory=list)


def before_resuming(reader: Actor) -> list[Risk]:
    """Return nothing, unless all agents have been paused since a restore."""
    restore = _unresumed_restore()
    if restore is None:
        return []
    risks = [Risk("lost", _what_is_lost(restore))]
    if rules := _rules_that_count_calls(reader):
        words = _(
            "These rules do not count the calls made since, so an invoice can be paid again, "
            "or a limit passed. Look in the tools' own systems, and meanwhile hold their calls for a person."
        )
        risks.append(Risk("rules", words, rules))
    open_runs = Run.objects.visible_to(reader).filter(status__in=OPEN, restored_at__isnull=False).count()
    if open_runs:
        words = _(
            "Runs that were open: %(count)s. They may repeat calls that need no approval, "
            "or that were rejected for good. Cancel those that went on."
        )
        risks.append(Risk("runs", words % {"count": open_runs}))
    erased = _("Runs and personal data that were erased since are back. Erase them again.")
    access = _(
        "Keys, tokens, people, passwords and second factors are as they were, even if revoked, "
        "switched off or changed since. Do that again."
    )
    set_up = _(
        "Changes to policies, teams and the rest of the set-up are undone, and so are pauses "
        "and rejections of proposals. Make them again."
    )
    return [*risks, Risk("erased", erased), Risk("access", access), Risk("set_up", set_up)]


def _unresumed_restore() -> Entry | None:
    if not pauses.all_paused():
        return None
    restore = Entry.objects.filter(action=Action.BACKUP_RESTORED).order_by("sequence").last()
    if restore is None:
        return None
    resumed = Entry.objects.filter(action=Action.AGENT_RESUMED, agent="", sequence__gt=restore.sequence)
    return None if resumed.exists() else restore


def _what_is_lost(restore: Entry) -> str:
    taken_at = (restore.data or {}).get("taken_at")
    if taken_at is None:
        return _("Visto knows nothing that happened after the backup was taken.")
    return _("Visto knows nothing that happened after the backup was taken, at %(time)s.") % {
        "time": taken_at
    }


def _rules_that_count_calls(reader: Actor) -> list[str]:
    users: dict[Policy, list[str]] = defaultdict(list)
    agents = Agent.objects.visible_to(reader).filter(archived_at=None).select_related("policy")
    for agent in agents.order_by("policy__name", "name"):
        users[agent.policy].append(agent.name)
    if users and (baseline := baselines.current()):
        users[baseline] = sorted(agent.name for agent in agents)
    lines = []
    for stored, agent_names in users.items():
        policy = versions.load(stored.current_id)
        rules = []
        for rule in policy.rules:
            if rule.spans_runs:
                rules.append(rule.name)
        if policy.max_cost_usd_per_day is not None:
            rules.append("max_cost_usd_per_day")
        if rules:
            names = {"rules": ", ".join(rules), "policy": stored.name, "agents": ", ".join(agent_names)}
            lines.append(_("Policy %(policy)s, used by %(agents)s: %(rules)s") % names)
    return lines
