"""What `once` and `total` still know of calls that were erased: see agents.history.erased_calls."""

from django.db import models

from agents.models.calls import Call
from visto_core.personal_data import own
from visto_core.stored_secrets import HasSecrets, SecretField
from visto_core.visibility import Visible


class RetentionKey(Visible, HasSecrets):
    """One row. The digests could never be made again, so a new secret key encrypts this one anew instead."""

    seen_with = None

    secret = SecretField()

    def __str__(self) -> str:
        return "of erased calls"


class ErasedArgument(Visible):
    """Keyed digests of one argument of an erased call."""

    seen_with = None

    pk = models.CompositePrimaryKey("call", "name")
    call = models.ForeignKey(Call, models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    name = models.BigIntegerField()
    # Of the agent, the name and the value together.
    value = models.BigIntegerField()
    # No `within` that starts later can count the call.
    latest = models.DateTimeField()
    # A decimal, and only of an argument that a `total` rule added up when the call was erased.
    amount = own(models.TextField(blank=True, db_default=""))

    class Meta:
        indexes = [models.Index(fields=["value", "latest"], name="erased_by_value")]

    def __str__(self) -> str:
        return str(self.value)
