"""What the sample agents' tools leave behind, so that one can see whether they ran."""

from django.db import models
from django.db.models import Exists, Q, QuerySet
from django.utils.translation import gettext_lazy as _

from agents.models import Agent
from visto_core.actors import Actor, Permission
from visto_core.personal_data import personal
from visto_core.visibility import Visible


class Sample(Visible):
    seen_with = Permission.READ

    class Meta:
        abstract = True

    @classmethod
    def within_teams_of(cls, actor: Actor) -> Q:
        return ~Q(Exists(cls.unseen_writers(actor)))

    @staticmethod
    def unseen_writers(reader: Actor) -> QuerySet[Agent]:
        """A row does not say whose it is, so it is for those who see every agent that could write it."""
        return Agent.hidden_from(reader).exclude(program="")


class Reservation(Sample):
    class Vehicle(models.TextChoices):
        VAN = "furgoneta", _("van")
        TRUCK = "camion", _("truck")
        TRAILER = "trailer", _("articulated truck")

    route = models.CharField(_("route"), max_length=16)
    vehicle = models.CharField(_("vehicle"), max_length=16, choices=Vehicle.choices)
    date = models.DateField(_("date"))
    amount = models.DecimalField(_("amount (EUR)"), max_digits=15, decimal_places=2)
    created_at = models.DateTimeField(_("created"), auto_now_add=True)
    cancelled_at = models.DateTimeField(_("cancelled"), null=True, blank=True)

    class Meta:
        ordering = ["-id"]
        verbose_name = _("reservation")
        verbose_name_plural = _("reservations")

    def __str__(self) -> str:
        return f"{self.route} {self.date}"


class Payment(Sample):
    recipient = personal(models.CharField(_("recipient"), max_length=200))
    amount = models.DecimalField(_("amount"), max_digits=15, decimal_places=2)
    currency = models.CharField(_("currency"), max_length=3)
    created_at = models.DateTimeField(_("created"), auto_now_add=True)

    class Meta:
        ordering = ["-id"]
        verbose_name = _("payment")
        verbose_name_plural = _("payments")

    def __str__(self) -> str:
        return f"{self.amount} {self.currency} → {self.recipient}"


class Record(Sample):
    key = personal(models.CharField(_("key"), max_length=200, unique=True))
    content = personal(models.TextField(_("content")))
    updated_at = models.DateTimeField(_("updated"), auto_now=True)

    class Meta:
        ordering = ["-id"]
        verbose_name = _("record")
        verbose_name_plural = _("records")

    def __str__(self) -> str:
        return self.key


class Notification(Sample):
    recipient = personal(models.CharField(_("recipient"), max_length=200))
    message = personal(models.TextField(_("message"), blank=True))
    created_at = models.DateTimeField(_("created"), auto_now_add=True)

    class Meta:
        ordering = ["-id"]
        verbose_name = _("notification")
        verbose_name_plural = _("notifications")

    def __str__(self) -> str:
        return f"{self.recipient}: {self.message[:40]}"
