import pkgutil
from importlib import import_module
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.urls import path
from unfold.sites import UnfoldAdminSite

from agents.models import Pause
from visto.accounts.access import actor
from visto.accounts.views import ChangePassword, Login
from visto.admin import navigation, pages, routes
from visto.admin.base import ReadOnlyAdmin


class VistoAdminSite(UnfoldAdminSite):
    def get_urls(self) -> list[Any]:
        for module in pkgutil.iter_modules(pages.__path__):
            import_module(f"{pages.__name__}.{module.name}")
        # Libraries register forms for groups and accounts. Here those change only where it is audited.
        self.unregister(
            [model for model, its in self._registry.items() if not isinstance(its, ReadOnlyAdmin)]
        )
        own = [path(page.route, self.admin_view(page.view), name=page.name) for page in routes.PAGES]
        return own + super().get_urls()

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponseBase:
        return Login.as_view(extra_context=self.each_context(request))(request)

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> HttpResponseBase:
        return ChangePassword.as_view(extra_context=self.each_context(request))(request)

    def password_change_done(self, request: HttpRequest, extra_context: Any = None) -> HttpResponseBase:
        return redirect("admin:index")

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        return {
            **super().each_context(request),
            "menu": navigation.menu(request, self),
            "can": routes.open_to(request),
            "pauses": Pause.objects.visible_to(actor(request)).select_related("agent")[:5],
        }
