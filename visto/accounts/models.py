from typing import Any

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils.translation import gettext_lazy as _

from agents.models import Credential


class Role(models.TextChoices):
    OPERATOR = "operator", _("Operator")
    AUDITOR = "auditor", _("Auditor")
    ADMIN = "admin", _("Admin")


class User(AbstractUser):
    """A person. The role alone says what they may do; groups say which approvals they may decide."""

    role = models.CharField(_("role"), max_length=16, choices=Role)

    class Meta:
        verbose_name = _("person")
        verbose_name_plural = _("people")
        ordering = ["username"]

    def save(self, *args: Any, **kwargs: Any) -> None:
        if self.is_superuser and not self.role:
            self.role = Role.ADMIN
        self.is_staff, self.is_superuser = bool(self.role), self.role == Role.ADMIN
        super().save(*args, **kwargs)


class Identity(models.Model):
    """Who a person is at the OpenID Connect provider."""

    user = models.OneToOneField(User, models.CASCADE)
    issuer = models.TextField()
    subject = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_person_a_subject")]

    def __str__(self) -> str:
        return self.subject


class Token(Credential):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")

    class Meta:
        verbose_name = _("token")
        verbose_name_plural = _("tokens")
        ordering = ["-created_at"]
