import pkgutil
from functools import wraps
from importlib import import_module
from typing import Any

from django.contrib.admin import AdminSite
from django.contrib.auth.views import LogoutView
from django.http import HttpRequest, HttpResponseBase
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_protect

from agents.models import Pause
from visto.accounts import factors, sessions
from visto.accounts import views as account_views
from visto.accounts.access import actor
from visto.pages import addresses, guide, navigation, routes, views
from visto_core import clock

# All that somebody can open who must have a second factor, and has none.
SET_UP = {"account", "add_app", "add_passkey"}


class VistoAdminSite(AdminSite):
    def get_urls(self) -> list[Any]:
        """Serve only Visto's own pages.

        Libraries register forms for groups and accounts, which here change only if audited.
        """
        for module in pkgutil.iter_modules(views.__path__):
            import_module(f"{views.__name__}.{module.name}")
        return [
            *(path(page.route, self.admin_view(page.view), name=page.name) for page in routes.PAGES),
            path("login/", never_cache(account_views.Login.as_view()), name="login"),
            path("login/second-factor/", never_cache(account_views.second_factor), name="second_factor"),
            path("login/reset/", never_cache(account_views.reset_password), name="reset_password"),
            path("logout/", LogoutView.as_view(), name="logout"),
            path("welcome/", never_cache(account_views.welcome), name="welcome"),
        ]

    def has_permission(self, request: HttpRequest) -> bool:
        return super().has_permission(request) and sessions.is_allowed(request)

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        @wraps(view)
        def guarded(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
            if not self.has_permission(request):
                return account_views.to_login(request)
            if view.__name__ not in SET_UP and factors.is_owed(request):
                return account_views.to_set_up(request)
            return view(request, **kwargs)

        return never_cache(csrf_protect(guarded))

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        can, is_refresh = routes.open_to(request), addresses.is_background(request)
        if owes_a_factor := factors.is_owed(request):
            can = {name: name in SET_UP for name in can}
        pauses = Pause.objects.none() if owes_a_factor else Pause.objects.visible_to(actor(request))
        return {
            "can": can,
            "owes_a_factor": owes_a_factor,
            "is_refresh": is_refresh,
            "now": clock.now(),
            "page_address": addresses.with_query(
                addresses.nearest_page(request.path), request.GET.urlencode()
            ),
            "pauses": pauses.select_related("agent")[:5],
            "dual_control": actor(request).is_under_dual_control,
            "menu": [] if is_refresh else navigation.menu(request, can),
            "next_step": can["getting_started"] and not is_refresh and guide.next_step(actor(request)),
        }
