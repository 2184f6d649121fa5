from typing import Any

from django import forms
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.password_validation import validate_password
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from visto.accounts import people as service
from visto.accounts.models import Role, Token, User
from visto.admin.routes import ACTION, FORM, page, posted, show


class PersonForm(forms.ModelForm):
    group_names = forms.CharField(
        label=_("Approver groups"), required=False, help_text=_("Separate them with commas.")
    )
    new_password = forms.CharField(
        label=_("New password"),
        required=False,
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )

    class Meta:
        model = User
        fields = ["username", "email", "role", "is_active"]
        help_texts = {
            "username": "",
            "is_active": _("People are switched off, never deleted: the log names them."),
        }

    def __init__(self, *args: Any, editor: object, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.setdefault("role", Role.OPERATOR)
        if self.instance.pk:
            self.fields["username"].disabled = True
            self.initial["group_names"] = ", ".join(self.instance.groups.values_list("name", flat=True))
        # So that there is always an admin left.
        self.fields["role"].disabled = self.fields["is_active"].disabled = self.instance == editor

    def clean_group_names(self) -> list[str]:
        names = self.cleaned_data["group_names"].replace(";", ",").split(",")
        return [service.group_name(name) for name in names if name.strip()]


@page("people/", "accounts.view_user")
def people(request: HttpRequest) -> HttpResponse:
    return show(request, "people", _("People"), people=User.objects.prefetch_related("groups"))


@page("people/add/", "accounts.add_user", FORM)
def add_person(request: HttpRequest) -> HttpResponse:
    return _edit(request, User(), _("Add a person"))


@page("people/<int:id>/", "accounts.change_user", FORM)
def edit_person(request: HttpRequest, id: int) -> HttpResponse:
    user = User.objects.get(pk=id)
    return _edit(request, user, user.username)


def _edit(request: HttpRequest, user: User, title: object) -> HttpResponse:
    form = PersonForm(posted(request), instance=user, editor=request.user)
    if not form.is_valid():
        return show(request, "person", title, form=form, person=user)
    with transaction.atomic():
        service.save(user, form.cleaned_data["group_names"], by=request.user)
        if password := form.cleaned_data["new_password"]:
            service.set_password(user, password, by=request.user)
    if user == request.user:
        update_session_auth_hash(request, user)
    return redirect("admin:people")


@page("people/<int:id>/tokens/", "accounts.add_token", ACTION)
def issue_token(request: HttpRequest, id: int) -> HttpResponse:
    secret = service.issue_token(User.objects.get(pk=id), by=request.user)
    return show(
        request, "secret", _("New token"), secret=secret, back=reverse("admin:edit_person", args=[id])
    )


@page("people/tokens/<int:id>/revoke/", "accounts.change_token", ACTION)
def revoke_token(request: HttpRequest, id: int) -> HttpResponse:
    token = Token.objects.get(pk=id)
    service.revoke_token(token, by=request.user)
    return redirect("admin:edit_person", token.user_id)
