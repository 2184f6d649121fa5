from dataclasses import dataclass

from django.contrib.admin import AdminSite
from django.http import HttpRequest
from django.urls import reverse
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from visto.admin import routes

# Each link is a page's name, a label and a Material Symbols icon.
SECTIONS = [
    (
        "",
        [
            ("home", _("Home"), "home"),
            ("inbox", _("Inbox"), "inbox"),
            ("unknown_calls", _("Unknown calls"), "help"),
            ("runs", _("Runs"), "route"),
            ("audit", _("Audit log"), "verified_user"),
        ],
    ),
    (
        _("Set-up"),
        [
            ("policies", _("Policies"), "policy"),
            ("agents", _("Agents"), "smart_toy"),
            ("tools", _("Tools"), "build"),
            ("people", _("People"), "group"),
            ("channels", _("Channels"), "notifications"),
        ],
    ),
]


@dataclass
class Link:
    url: str
    label: object
    icon: str
    current: bool = False


def menu(request: HttpRequest, site: AdminSite) -> list[tuple[object, list[Link]]]:
    if not site.has_permission(request):
        return []
    can = routes.open_to(request)
    sections: list[tuple[object, list[Link]]] = [
        (
            title,
            [Link(reverse(f"admin:{name}"), label, icon) for name, label, icon in links if can[name]],
        )
        for title, links in SECTIONS
    ]
    # Tables that other apps register with the admin, such as those of the sample tools.
    sections += [
        (app["name"], [Link(model["admin_url"], capfirst(model["name"]), "table") for model in app["models"]])
        for app in site.get_app_list(request)
    ]
    if above := [link for _title, links in sections for link in links if request.path.startswith(link.url)]:
        max(above, key=lambda link: len(link.url)).current = True
    return [section for section in sections if section[1]]
