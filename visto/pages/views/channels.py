from typing import Any
from uuid import UUID

import django_filters as filters
from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext_lazy as _

from approvals.notifications import channels as service
from approvals.notifications import outbox, sending
from approvals.notifications.models import OFFERED, USUAL, Channel, Delivery, DeliveryStatus, Event, Kind
from visto.accounts import people
from visto.accounts.access import actor
from visto.pages import addresses, lists
from visto.pages.forms.editing import RowForm, edit
from visto.pages.routes import ACTION, FORM, open_to, page, show, show_secret
from visto_core.filtering import NameFilter

# A change would void what was made with it.
_SALT = "visto.admin.pages.channels"

EVENTS = [(event.value, event.label) for event in OFFERED]
OF_SLACK = ("token", "secret")


class ChannelForm(RowForm):
    target = forms.CharField(
        label=_("Send to"),
        required=False,
        max_length=2000,
        widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false"}),
        help_text=_(
            "Email: addresses, or nothing to write to each person who may decide. "
            "Slack with buttons: the channel's link or ID. Others: the URL, which is not shown again."
        ),
    )
    token = forms.CharField(
        label=_("Slack bot token"),
        required=False,
        max_length=300,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text=_("Only for Slack with buttons. It starts with xoxb-."),
    )
    secret = forms.CharField(
        label=_("Slack signing secret or app-level token"),
        required=False,
        max_length=300,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text=_("With an app-level token, which starts with xapp-, Slack need not reach this server."),
    )
    events = forms.MultipleChoiceField(label=_("Events"), choices=EVENTS, widget=forms.CheckboxSelectMultiple)

    class Meta:
        model = Channel
        fields = [
            "name",
            "team",
            "kind",
            "target",
            "token",
            "secret",
            "events",
            "group",
            "language",
            "enabled",
        ]
        help_texts = {
            "team": _("A channel with no team hears of every team."),
            "group": _("Optional. Only the approvals that are addressed to this group."),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.keeps_its_url = bool(self.instance.pk) and not self.instance.is_unreadable
        self.fields["kind"].disabled = bool(self.instance.pk)
        for name in OF_SLACK:
            self.initial[name] = ""
            if self.instance.pk and self.instance.kind != Kind.SLACK:
                del self.fields[name]
            elif self.keeps_its_url:
                self.fields[name].help_text = _("Leave it empty to keep the one that it has.")
        if self.instance.has_a_url:
            # What is typed comes back after an error. What is stored never does.
            self.initial["target"] = ""
        if self.instance.has_a_url and self.keeps_its_url:
            self.fields["target"].help_text = _("Leave it empty to keep %(url)s") % {
                "url": self.instance.hint
            }

    def fingerprints(self) -> dict[str, str]:
        def digest(name: str) -> str:
            return salted_hmac(_SALT, str(getattr(self.instance, name))).hexdigest()[:6]

        if self.instance.kind == Kind.SLACK:
            return {name: f"… ({digest(name)})" for name in OF_SLACK}
        return {"target": f"{self.instance.hint} ({digest('target')})"} if self.instance.has_a_url else {}

    def clean_target(self) -> str:
        # Empty would mean everybody, in a mail channel whose addresses cannot be shown.
        keeps = self.instance.is_unreadable if self.instance.kind == Kind.EMAIL else self.keeps_its_url
        return self.cleaned_data["target"] or (self.instance.target if keeps else "")

    def clean_token(self) -> str:
        return self.cleaned_data["token"] or self.instance.token

    def clean_secret(self) -> str:
        if self.cleaned_data["secret"] and self.cleaned_data.get("kind") != Kind.SLACK:
            raise forms.ValidationError(_("Only a Slack channel takes this."))
        return self.cleaned_data["secret"] or self.instance.secret


class DeliveryFilter(filters.FilterSet):
    q = lists.Search("last_error", "person__username", "channel__name")
    channel = NameFilter("channel__name", label=_("Channel"))
    event = filters.ChoiceFilter(label=_("Event"), choices=Event.choices, empty_label=_("All"))
    status = filters.ChoiceFilter(label=_("Status"), choices=DeliveryStatus.choices, empty_label=_("All"))


@page("channels/", Channel)
def channels(request: HttpRequest) -> HttpResponse:
    deliveries = Delivery.objects.visible_to(actor(request)).select_related("channel", "person")
    found = list(Channel.objects.visible_to(actor(request)))
    chosen = DeliveryFilter(request.GET, deliveries.order_by("-created_at"))
    lists.offer(chosen.form, "channel", [channel.name for channel in found])
    return show(
        request,
        "channels/channels",
        _("Channels"),
        channels=[(channel, open_to(request, channel)) for channel in found],
        unheard=outbox.reaching_nobody(found),
        empty_groups=people.empty_groups(channel.group for channel in found if channel.group),
        rows=lists.page_of(request, chosen.qs, chosen.form),
    )


@page("channels/add/", service.save, FORM)
def add_channel(request: HttpRequest) -> HttpResponse:
    return _edit(request, Channel(events=[event.value for event in USUAL]), _("Add a channel"))


@page("channels/<int:id>/", service.save, FORM)
def edit_channel(request: HttpRequest, id: int) -> HttpResponse:
    return _edit(request, Channel.objects.visible_to(actor(request)).get(pk=id), _("Edit a channel"))


def _edit(request: HttpRequest, channel: Channel, title: object) -> HttpResponse:
    secret_before, unreadable = channel.secret, channel.is_unreadable
    editing = edit(request, ChannelForm, channel, lambda _form: service.save(channel, by=actor(request)))
    if not editing.is_saved:
        return show(
            request, "channels/channel", title, editing=editing, form=editing.form, unreadable=unreadable
        )
    if channel.kind == Kind.WEBHOOK and channel.secret != secret_before:
        return show_secret(request, _("Signing secret"), channel.secret, back=reverse("admin:channels"))
    messages.success(request, _("Saved."))
    return redirect("admin:channels")


@page("channels/<int:id>/remove/", service.remove, ACTION)
def remove_channel(request: HttpRequest, id: int) -> HttpResponse:
    service.remove(Channel.objects.visible_to(actor(request)).get(pk=id), by=actor(request))
    return redirect("admin:channels")


@page("channels/<int:id>/test/", service.send_test, ACTION)
def try_channel(request: HttpRequest, id: int) -> HttpResponse:
    service.send_test(Channel.objects.visible_to(actor(request)).get(pk=id), by=actor(request))
    messages.success(request, _("The test is on its way. See how it went under Deliveries."))
    return redirect("admin:channels")


@page("channels/deliveries/<uuid:id>/retry/", sending.retry, ACTION)
def retry_delivery(request: HttpRequest, id: UUID) -> HttpResponse:
    if not sending.retry(Delivery.objects.visible_to(actor(request)).get(pk=id).id, by=actor(request)):
        messages.error(request, _("Only a failed delivery can be retried."))
    return redirect(addresses.came_from(request))
