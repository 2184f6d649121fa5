"""Single sign-on. django-allauth speaks the protocol; its accounts, pages and other routes are not used."""

import logging
import secrets
import shlex
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter, get_adapter
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import re_path, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from visto.accounts import factors, identities, second_step, sessions
from visto.accounts.views import refuse
from visto_core import clock
from visto_core.outbound import libraries

# For all that one step of a login asks of the provider.
SECONDS = 15
# How far the provider's clock may be from ours.
DRIFT_SECONDS = 60

logger = logging.getLogger(__name__)


class Adapter(DefaultSocialAccountAdapter):
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        raise ImmediateHttpResponse(_enter(request, sociallogin))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, **kwargs: Any
    ) -> None:
        # allauth calls nearly every refusal by the provider "unknown".
        said = " ".join(request.GET.get(part, "") for part in ("error", "error_description")).strip()
        raise ImmediateHttpResponse(_failed(request, exception or said[:300] or error, 400))


def _start(request: HttpRequest, provider_id: str) -> HttpResponse:
    """allauth's own view sends no nonce, and some providers demand one."""
    nonce = secrets.token_urlsafe()
    provider = get_adapter().get_provider(request, provider_id)
    asked, kept = {"nonce": nonce}, {}
    if "again" in request.GET:
        asked |= {"prompt": "login", "max_age": "0"}
        kept = {"fresh_since": clock.now().timestamp()}
    response: HttpResponse = provider.redirect(
        request, "login", request.GET.get("next"), data=nonce, auth_params=asked, **kept
    )
    return response


def _enter(request: HttpRequest, sociallogin: Any) -> HttpResponse:
    assert settings.OIDC
    token, info = (sociallogin.account.extra_data.get(part, {}) for part in ("id_token", "userinfo"))
    if not token.get("sub") or token["sub"] != info.get("sub"):
        return _failed(request, "the ID token is missing, or is about somebody else", 502)
    if token.get("nonce") != sociallogin.state["data"]:
        return _failed(request, "the ID token is from another login", 502)
    try:
        user = identities.admit(settings.OIDC, {**token, **info})
    except identities.Refused as reason:
        return refuse(request, reason)
    then = sociallogin.state.get("next")
    if not url_has_allowed_host_and_scheme(then, request.get_host()):
        then = reverse("admin:index")
    at, since = _authenticated_at(token), sociallogin.state.get("fresh_since")
    if not since or (at and at.timestamp() >= since - DRIFT_SECONDS):
        sessions.begin_from_provider(request, user, at)
        return HttpResponseRedirect(then)
    if factors.has_any(user):
        second_step.begin(request, user, then, from_provider=True)
        return HttpResponseRedirect(reverse("admin:second_factor"))
    if "auth_time" in token:
        logger.warning("Single sign-on was asked for a fresh login, and gave the auth_time %s", at)
    if not factors.may_add_a_first(user.actor):
        advice = _(
            "Your sign-on provider did not confirm a new login, so you need a second factor. "
            "To add one, ask an admin to run: visto user reset-second-factor %(name)s"
        )
        return refuse(request, advice % {"name": shlex.quote(user.username)})
    sessions.begin_from_provider(request, user, None)
    messages.warning(
        request,
        _("Your sign-on provider does not confirm new logins. Add a second factor, then log in again."),
    )
    return HttpResponseRedirect(reverse("admin:account"))


def _authenticated_at(token: dict[str, Any]) -> datetime | None:
    """The provider may let somebody through on a session of its own that is days old."""
    at, now = token.get("auth_time"), clock.now()
    if not isinstance(at, int | float) or not 0 < at <= now.timestamp() + DRIFT_SECONDS:
        return None
    return min(datetime.fromtimestamp(at, UTC), now)


def _failed(request: HttpRequest, cause: object, status: int) -> HttpResponse:
    logger.warning("Single sign-on failed: %r", cause)
    return refuse(request, _("Single sign-on did not work. Try again, or ask an admin."), status)


def _guarded(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @never_cache
    @require_GET
    def guarded(request: HttpRequest, provider_id: str) -> HttpResponse:
        try:
            with libraries.within(SECONDS):
                return view(request, provider_id)
        # The provider is out of reach, or its answer lacks something.
        except (OSError, KeyError, ValueError) as error:
            return _failed(request, error, 502)

    return guarded


urlpatterns = [
    re_path(r"^(?P<provider_id>oidc)/$", _guarded(_start), name="openid_connect_login"),
    re_path(r"^(?P<provider_id>oidc)/callback/$", _guarded(views.callback), name="openid_connect_callback"),
]
