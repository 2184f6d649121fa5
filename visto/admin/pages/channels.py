from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from approvals.errors import Conflict
from approvals.notifications import channels as service
from approvals.notifications import outbox, sending
from approvals.notifications.models import Channel, Delivery, Event, Kind
from visto.accounts.access import actor
from visto.admin import paging
from visto.admin.routes import ACTION, FORM, page, posted, saved, show

EVENTS = [(value, label) for value, label in Event.choices if value != Event.TEST]


class SecretInput(forms.TextInput):
    """Readable while it is typed, and never sent back."""

    def format_value(self, value: Any) -> None:
        return None


class ChannelForm(forms.ModelForm):
    target = forms.CharField(
        label=_("Send to"),
        required=False,
        max_length=2000,
        widget=SecretInput({"autocomplete": "off", "spellcheck": "false"}),
        help_text=_(
            "Email: addresses, or nothing to write to each person who may decide. "
            "Others: the URL, which is not shown again."
        ),
    )
    events = forms.MultipleChoiceField(label=_("Events"), choices=EVENTS, widget=forms.CheckboxSelectMultiple)

    class Meta:
        model = Channel
        fields = ["name", "kind", "target", "events", "group", "language", "enabled"]
        help_texts = {"group": _("Optional. Only the approvals that are addressed to this group.")}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.keeps_its_url = bool(self.instance.pk) and not self.instance.is_unreadable
        self.fields["kind"].disabled = bool(self.instance.pk)
        if (self["kind"].value() or Kind.EMAIL) == Kind.EMAIL:
            self.fields["target"].widget = forms.TextInput(self.fields["target"].widget.attrs)
        elif self.keeps_its_url:
            self.fields["target"].help_text = _("Leave it empty to keep %(url)s") % {
                "url": self.instance.hint
            }

    def clean_target(self) -> str:
        # Empty would mean everybody, in a mail channel whose addresses cannot be shown.
        keeps = self.instance.is_unreadable if self.instance.kind == Kind.EMAIL else self.keeps_its_url
        return self.cleaned_data["target"] or (self.instance.target if keeps else "")


@page("channels/", Channel)
def channels(request: HttpRequest) -> HttpResponse:
    deliveries = (
        Delivery.objects.visible_to(actor(request))
        .select_related("channel", "person")
        .order_by("-created_at")
    )
    rows = paging.rows(request, deliveries)
    found = list(Channel.objects.visible_to(actor(request)))
    unheard = outbox.reaching_nobody(found)
    return show(request, "channels", _("Channels"), channels=found, unheard=unheard, rows=rows)


@page("channels/add/", service.save, FORM)
def add_channel(request: HttpRequest) -> HttpResponse:
    return _edit(request, Channel(events=[value for value, _label in EVENTS]), _("Add a channel"))


@page("channels/<int:id>/", service.save, FORM)
def edit_channel(request: HttpRequest, id: int) -> HttpResponse:
    return _edit(request, Channel.objects.visible_to(actor(request)).get(pk=id), _("Edit a channel"))


def _edit(request: HttpRequest, channel: Channel, title: object) -> HttpResponse:
    secret_before, unreadable = channel.secret, channel.is_unreadable
    form = ChannelForm(posted(request), instance=channel)
    if not saved(form, lambda: service.save(channel, by=actor(request))):
        return show(request, "channel", title, form=form, unreadable=unreadable)
    if channel.secret != secret_before:
        return show(
            request, "secret", _("Signing secret"), secret=channel.secret, back=reverse("admin:channels")
        )
    return redirect("admin:channels")


@page("channels/<int:id>/remove/", service.remove, ACTION)
def remove_channel(request: HttpRequest, id: int) -> HttpResponse:
    service.remove(Channel.objects.visible_to(actor(request)).get(pk=id), by=actor(request))
    return redirect("admin:channels")


@page("channels/<int:id>/test/", service.send_test, ACTION)
def try_channel(request: HttpRequest, id: int) -> HttpResponse:
    try:
        service.send_test(Channel.objects.visible_to(actor(request)).get(pk=id), by=actor(request))
    except Conflict as error:
        messages.error(request, str(error))
    else:
        messages.success(request, _("The test is on its way. See how it went under Deliveries."))
    return redirect("admin:channels")


@page("channels/deliveries/<uuid:id>/retry/", sending.retry, ACTION)
def retry_delivery(request: HttpRequest, id: UUID) -> HttpResponse:
    if not sending.retry(Delivery.objects.visible_to(actor(request)).get(pk=id).id, by=actor(request)):
        messages.error(request, _("Only a failed delivery can be retried."))
    return redirect("admin:channels")
