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
from visto.accounts.access import actor
from visto.accounts.models import Role, Token, User
from visto.admin.routes import ACTION, FORM, page, posted, saved, show
from visto_core.actors import Actor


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

    def __init__(self, *args: Any, editor: Actor, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.setdefault("role", Role.OPERATOR)
        if self.instance.pk:
            self.fields["username"].disabled = True
            self.initial["group_names"] = ", ".join(self.instance.groups.values_list("name", flat=True))
        self.fields["role"].disabled = self.fields["is_active"].disabled = self.instance.pk == editor.id

    def clean_group_names(self) -> list[str]:
        names = self.cleaned_data["group_names"].replace(";", ",").split(",")
        return [service.group_name(name) for name in names if name.strip()]


@page("people/", User)
def people(request: HttpRequest) -> HttpResponse:
    return show(
        request,
        "people",
        _("People"),
        people=User.objects.visible_to(actor(request)).prefetch_related("groups"),
    )


@page("people/add/", service.save, FORM)
def add_person(request: HttpRequest) -> HttpResponse:
    return _edit(request, User(), _("Add a person"))


@page("people/<int:id>/", service.save, FORM)
def edit_person(request: HttpRequest, id: int) -> HttpResponse:
    user = User.objects.visible_to(actor(request)).get(pk=id)
    return _edit(request, user, user.username)


def _edit(request: HttpRequest, user: User, title: object) -> HttpResponse:
    form = PersonForm(posted(request), instance=user, editor=actor(request))
    if saved(form, lambda: _save(form, actor(request))):
        if user == request.user:
            update_session_auth_hash(request, user)
        return redirect("admin:people")
    tokens = Token.objects.visible_to(actor(request)).filter(user_id=user.pk or 0)
    return show(request, "person", title, form=form, person=user, tokens=tokens)


@transaction.atomic
def _save(form: PersonForm, by: Actor) -> None:
    service.save(form.instance, form.cleaned_data["group_names"], by=by)
    if password := form.cleaned_data["new_password"]:
        service.set_password(form.instance, password, by=by)


@page("people/<int:id>/tokens/", service.issue_token, ACTION)
def issue_token(request: HttpRequest, id: int) -> HttpResponse:
    secret = service.issue_token(User.objects.visible_to(actor(request)).get(pk=id), by=actor(request))
    return show(
        request, "secret", _("New token"), secret=secret, back=reverse("admin:edit_person", args=[id])
    )


@page("people/tokens/<int:id>/revoke/", service.revoke_token, ACTION)
def revoke_token(request: HttpRequest, id: int) -> HttpResponse:
    token = Token.objects.visible_to(actor(request)).get(pk=id)
    service.revoke_token(token, by=actor(request))
    return redirect("admin:edit_person", token.user_id)
