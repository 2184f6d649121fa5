"""The pages for getting in and out."""

from contextlib import suppress
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.admin.forms import AdminAuthenticationForm
from django.contrib.auth.password_validation import validate_password
from django.contrib.auth.views import LoginView, redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext_lazy as _

from visto.accounts import factors, first_admin, logins, people, resets, second_step, sessions
from visto.accounts.models import User
from visto.pages import addresses
from visto.pages.forms.editing import saved


def refuse(request: HttpRequest, reason: object, status: int = 403) -> HttpResponse:
    return render(request, "registration/refused.html", {"reason": reason}, status=status)


def to_login(request: HttpRequest) -> HttpResponse:
    """And then back to the page, where forms.js puts back what was typed."""
    if addresses.is_background(request):
        return HttpResponse(status=401)
    if request.method != "POST":
        return redirect_to_login(request.get_full_path())
    messages.warning(
        request, _("Your session had ended, so nothing was done. After logging in, send it again.")
    )
    return redirect_to_login(addresses.came_from(request))


def to_set_up(request: HttpRequest) -> HttpResponse:
    """For somebody who must have a second factor, and has none."""
    return HttpResponse(status=401) if addresses.is_background(request) else redirect("admin:account")


def form_from_another_session(request: HttpRequest, reason: str = "") -> HttpResponse:
    """What Django's check against forged requests refuses. Mostly it is a page from before a login."""
    if addresses.is_background(request) or not admin.site.has_permission(request):
        return to_login(request)
    messages.error(request, _("That page was from an earlier login, so nothing was done. Send it again."))
    return redirect(addresses.came_from(request))


class LoginForm(AdminAuthenticationForm):
    error_messages = {
        **AdminAuthenticationForm.error_messages,
        "invalid_login": _("The name or the password is wrong."),
    }


class Login(LoginView):
    form_class = LoginForm
    template_name = "admin/login.html"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if admin.site.has_permission(request) and "again" not in request.GET:
            return redirect(self.get_default_redirect_url())
        return super().get(request, *args, **kwargs)

    def get_initial(self) -> dict[str, Any]:
        return {"username": self.request.user.get_username()}

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        is_again = "again" in self.request.GET
        has_none = isinstance(user := self.request.user, User) and not user.has_usable_password()
        with_password = settings.LOCAL_PASSWORDS and not (is_again and has_none and settings.OIDC)
        return super().get_context_data(is_again=is_again, with_password=with_password, **kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        if factors.has_any(user := form.get_user()):
            second_step.begin(self.request, user, self.get_success_url())
            return redirect("admin:second_factor")
        sessions.begin(self.request, user)
        return redirect(self.get_success_url())

    def form_invalid(self, form: Any) -> HttpResponse:
        locked = getattr(self.request, "axes_locked_out", False)
        # axes does not count an incomplete form, or an attempt on a name that was already locked.
        if getattr(self.request, "axes_failures_since_start", None):
            logins.record_wrong_password(form.cleaned_data["username"], locked=locked)
        if not locked:
            return super().form_invalid(form)
        return _locked_out(self.request)


def _locked_out(request: HttpRequest) -> HttpResponse:
    reason = _("Too many failed logins. Try again in %(minutes)d minutes, or ask an admin to unlock you.")
    return refuse(request, reason % {"minutes": settings.AXES_COOLOFF_TIME.seconds // 60}, 429)


class SecondFactorForm(forms.Form):
    code = forms.CharField(
        label=_("Code"),
        required=False,
        max_length=40,
        help_text=_("From your authenticator app, or one of your recovery codes."),
        widget=forms.TextInput({"autocomplete": "one-time-code", "inputmode": "numeric", "autofocus": True}),
    )
    passkey = forms.CharField(required=False, widget=forms.HiddenInput)


def second_factor(request: HttpRequest) -> HttpResponse:
    if (waiting := second_step.waiting(request)) is None:
        if admin.site.has_permission(request):
            return redirect("admin:index")
        messages.warning(request, _("That took too long. Log in again."))
        return redirect_to_login(second_step.destination(request))
    if "challenge" in request.POST:
        return JsonResponse(factors.passkeys().challenge_to_log_in(waiting))
    form, then = SecondFactorForm(request.POST or None), second_step.destination(request)
    if form.is_valid():
        try:
            if second_step.finish(request, waiting, **form.cleaned_data):
                return redirect(then)
        except second_step.LockedOut:
            return _locked_out(request)
        wrong_code = _("That code is wrong, or has been used.")
        form.add_error(
            None, _("That passkey was not accepted.") if form.cleaned_data["passkey"] else wrong_code
        )
    context = {"form": form, "has_passkey": bool(factors.of(waiting).passkeys)}
    return render(request, "registration/second_factor.html", context)


class NewPasswordForm(forms.Form):
    password = forms.CharField(
        label=_("New password"),
        strip=False,
        help_text=people.PASSWORD_HELP,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )


def reset_password(request: HttpRequest) -> HttpResponse:
    token, form = request.GET.get("token", ""), NewPasswordForm(request.POST or None)
    with suppress(PermissionDenied):
        user = resets.owner(token)
        if not saved(form, lambda: resets.use(token, form.cleaned_data["password"])):
            return render(request, "registration/reset.html", {"form": form, "name": user.username})
        messages.success(request, _("Your password was changed."))
        return redirect("admin:login")
    return refuse(request, _("This link has been used, or is too old. Ask an admin for a new one."))


class FirstAdminForm(forms.Form):
    username = forms.CharField(label=_("Username"), widget=forms.TextInput({"autocomplete": "username"}))
    email = forms.EmailField(label=_("Email"), required=False, help_text=_("Optional. For notifications."))
    password = forms.CharField(
        label=_("Password"),
        strip=False,
        validators=[validate_password],
        help_text=people.PASSWORD_HELP,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )


def welcome(request: HttpRequest) -> HttpResponse:
    token, form = request.GET.get("token", ""), FirstAdminForm(request.POST or None)

    def enter() -> None:
        sessions.begin(request, first_admin.add(token, **form.cleaned_data))

    if admin.site.has_permission(request):
        return redirect("admin:index")
    with suppress(PermissionDenied):
        if first_admin.is_good(token):
            if saved(form, enter):
                return redirect("admin:getting_started")
            return render(request, "registration/welcome.html", {"form": form})
    return refuse(
        request, _("This link has been used, or is too old. Log in, or restart Visto for a new one.")
    )
