"""The pages for logging in and for changing one's own password."""

from typing import Any

from django.conf import settings
from django.contrib import admin, messages
from django.contrib.admin.forms import AdminAuthenticationForm
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.views import LoginView, PasswordChangeView
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.translation import gettext_lazy as _

from audit.actions import Action
from visto.accounts import logins, people


def refuse(request: HttpRequest, reason: object, status: int = 403) -> HttpResponse:
    context = {**admin.site.each_context(request), "reason": reason}
    return render(request, "registration/refused.html", context, status=status)


class LoginForm(AdminAuthenticationForm):
    error_messages = {
        **AdminAuthenticationForm.error_messages,
        "invalid_login": _("The name or the password is wrong."),
    }


class Login(LoginView):
    form_class = LoginForm
    template_name = "admin/login.html"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if admin.site.has_permission(request):
            return redirect(self.get_default_redirect_url())
        return super().get(request, *args, **kwargs)

    def form_valid(self, form: Any) -> HttpResponse:
        # First, so that no login goes unrecorded.
        logins.record(Action.USER_LOGGED_IN, form.get_user())
        return super().form_valid(form)

    def form_invalid(self, form: Any) -> HttpResponse:
        locked = getattr(self.request, "axes_locked_out", False)
        # axes does not count an incomplete form, or an attempt on a name that was already locked.
        if getattr(self.request, "axes_failures_since_start", None):
            logins.record_wrong_password(form.cleaned_data["username"], locked=locked)
        if not locked:
            return super().form_invalid(form)
        reason = _("Too many failed logins. Try again in %(minutes)d minutes, or ask an admin to unlock you.")
        return refuse(self.request, reason % {"minutes": settings.AXES_COOLOFF_TIME.seconds // 60}, 429)


class ChangePassword(PasswordChangeView):
    template_name = "registration/password.html"
    title = _("Change password")

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        # Django's own is an HTML list.
        form.fields["new_password1"].help_text = _("At least 8 characters.")
        return form

    def form_valid(self, form: Any) -> HttpResponse:
        people.set_password(form.user, form.cleaned_data["new_password1"], by=form.user.actor)
        update_session_auth_hash(self.request, form.user)
        messages.success(self.request, _("Your password was changed."))
        return redirect("admin:index")
