"""Adding and removing one's own second factors."""

from base64 import b64encode
from collections.abc import Callable
from functools import wraps
from typing import Any

from allauth.mfa.adapter import get_adapter
from allauth.mfa.totp.internal.auth import generate_totp_secret
from django import forms
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import urlencode
from django.utils.translation import gettext_lazy as _

from visto.accounts import factors
from visto.accounts.access import actor, person
from visto.pages import addresses
from visto.pages.forms.editing import saved
from visto.pages.routes import ACTION, FORM, View, page, posted, show, show_secret


class AppForm(forms.Form):
    # In the form, so that it is stored nowhere until a code has shown that the app has it.
    secret = forms.RegexField(r"^[A-Z2-7]{32}\Z", widget=forms.HiddenInput)
    code = forms.CharField(
        label=_("Code"),
        max_length=40,
        help_text=_("The six digits that the app now shows."),
        widget=forms.TextInput({"autocomplete": "one-time-code", "inputmode": "numeric"}),
    )


class PasskeyForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=60, help_text=_("To tell it from your others."))
    passkey = forms.CharField(required=False, widget=forms.HiddenInput)


def _after_a_recent_login(view: View) -> View:
    """Ask for a login before anything is scanned or typed, since the service would refuse without one."""

    @wraps(view)
    def asking(request: HttpRequest, **kwargs: Any) -> Any:
        if factors.may_change(actor(request)):
            return view(request, **kwargs)
        if addresses.is_background(request):
            return HttpResponse(status=401)
        if request.method == "POST":
            messages.error(request, _("Nothing was changed. After logging in, try again."))
        query = urlencode({"again": "1", "next": addresses.nearest_page(request.path)})
        return redirect(f"{reverse('admin:login')}?{query}")

    return asking


@page("account/app/", factors.add_app, FORM)
@_after_a_recent_login
def add_app(request: HttpRequest) -> HttpResponse:
    form = AppForm(posted(request), initial={"secret": generate_totp_secret()})
    if "secret" in form.errors:
        raise BadRequest
    user, secret = person(request), form["secret"].value()
    if done := _add(
        request, form, lambda typed: factors.add_app(user, secret, typed["code"], by=actor(request))
    ):
        return done
    picture = get_adapter().build_totp_svg(get_adapter().build_totp_url(user, secret))
    context = {"form": form, "secret": secret, "picture": b64encode(picture.encode()).decode()}
    return show(request, "accounts/add_app", _("Add an authenticator app"), **context)


@page("account/passkey/", factors.add_passkey, FORM)
@_after_a_recent_login
def add_passkey(request: HttpRequest) -> HttpResponse:
    user, form = person(request), PasskeyForm(posted(request))
    if "challenge" in request.POST:
        return JsonResponse(factors.passkeys().challenge_to_add(user))
    done = _add(
        request,
        form,
        lambda typed: factors.add_passkey(user, typed["name"], typed["passkey"], by=actor(request)),
    )
    return done or show(request, "accounts/add_passkey", _("Add a passkey"), form=form)


@page("account/factors/<int:id>/remove/", factors.remove, ACTION)
@_after_a_recent_login
def remove_factor(request: HttpRequest, id: int) -> HttpResponse:
    factors.remove(person(request), id, by=actor(request))
    return redirect("admin:account")


@page("account/recovery-codes/", factors.replace_recovery_codes, ACTION)
@_after_a_recent_login
def replace_recovery_codes(request: HttpRequest) -> HttpResponse:
    return _show_codes(request, factors.replace_recovery_codes(person(request), by=actor(request)))


def _add(request: HttpRequest, form: forms.Form, add: Callable[[Any], list[str]]) -> HttpResponse | None:
    codes: list[str] = []
    if not saved(form, lambda: codes.extend(add(form.cleaned_data))):
        return None
    messages.success(request, _("Added. Logging in with your password now takes a second step."))
    if not codes:
        return redirect("admin:account")
    # A first factor has ended every session, and this one should go on.
    update_session_auth_hash(request, person(request))
    return _show_codes(request, codes)


def _show_codes(request: HttpRequest, codes: list[str]) -> HttpResponse:
    text = "\n".join(f"{code[:4]}-{code[4:8]}-{code[8:]}" for code in codes)
    about = _("If you lose your second factor, each of these lets you in once. Keep them somewhere safe.")
    return show_secret(request, _("Recovery codes"), text, back=reverse("admin:account"), about=about)
