import pkgutil
from importlib import import_module
from typing import Any

from django.contrib.auth.models import Group
from django.http import HttpRequest
from django.urls import path
from unfold.sites import UnfoldAdminSite

from agents.models import Pause
from visto.admin import navigation, pages, routes


class VistoAdminSite(UnfoldAdminSite):
    def get_urls(self) -> list[Any]:
        for module in pkgutil.iter_modules(pages.__path__):
            import_module(f"{pages.__name__}.{module.name}")
        # Groups are set on a person's page, where the change is audited.
        if self.is_registered(Group):
            self.unregister(Group)
        own = [path(page.route, self.admin_view(page.view), name=page.name) for page in routes.PAGES]
        return own + super().get_urls()

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        pauses = Pause.objects.select_related("agent")[:5]
        return {**super().each_context(request), "menu": navigation.menu(request, self), "pauses": pauses}
