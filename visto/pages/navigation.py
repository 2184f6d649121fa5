from collections.abc import Callable
from dataclasses import dataclass

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from visto.accounts.access import actor
from visto.setup.models import Proposal
from visto_core.actors import Actor


@dataclass(frozen=True)
class Section:
    title: object
    # Each is a page's name, a label and an icon of icons.svg.
    pages: list[tuple[str, object, str]]
    is_in_use: Callable[[Actor], bool] = lambda reader: True


# Other apps add theirs.
SECTIONS = [
    Section(
        "",
        [
            ("index", _("Home"), "home"),
            ("inbox", _("Inbox"), "inbox"),
            ("grants", _("Grants"), "rule"),
            ("unknown_calls", _("Unknown calls"), "help"),
            ("runs", _("Runs"), "route"),
            ("audit", _("Audit log"), "verified_user"),
            ("report", _("Report"), "table"),
            ("erasure", _("Erase data"), "ink_eraser"),
        ],
    ),
    Section(
        _("Set-up"),
        [
            ("policies", _("Policies"), "policy"),
            ("agents", _("Agents"), "smart_toy"),
            ("tools", _("Tools"), "build"),
            ("upstreams", _("Upstreams"), "hub"),
            ("people", _("People"), "group"),
            ("teams", _("Teams"), "shield"),
            ("channels", _("Channels"), "notifications"),
        ],
    ),
    Section(
        _("Dual control"),
        [("proposals", _("Proposals"), "how_to_vote")],
        lambda reader: settings.DUAL_CONTROL or Proposal.objects.visible_to(reader).exists(),
    ),
]


@dataclass
class Link:
    url: str
    label: object
    icon: str
    current: bool = False


def menu(request: HttpRequest, can: dict[str, bool]) -> list[tuple[object, list[Link]]]:
    sections = [
        (each.title, [Link(reverse(f"admin:{name}"), *rest) for name, *rest in each.pages if can[name]])  # type: ignore[arg-type]
        for each in SECTIONS
        if each.is_in_use(actor(request))
    ]
    for link in (link for _title, links in sections for link in links):
        # Every address starts with the home page's.
        link.current = request.path.split("/")[:3] == link.url.split("/")[:3] and request.path.startswith(
            link.url
        )
    return [section for section in sections if section[1]]
