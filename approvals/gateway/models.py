"""What the gateway must remember, so that any process can take a client's next request."""

from django.db import models

from agents.models import Run
from visto_core import clock
from visto_core.personal_data import own, personal_copy
from visto_core.stored_secrets import HasSecrets, SecretField
from visto_core.visibility import Visible


class CurrentRun(Visible):
    """The run of a key's requests that name none and have no session."""

    seen_with = None

    # A digest of the key, and of the person that it acts for.
    caller = personal_copy(models.CharField(primary_key=True, max_length=64))
    run = models.OneToOneField(Run, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return str(self.run_id)


class Undelivered(Visible, HasSecrets):
    """A call whose client has not had its last word. The same tool and arguments join it."""

    seen_with = None

    # A digest of the tool and arguments, and of who may join them.
    identity = personal_copy(models.CharField(primary_key=True, max_length=64))
    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    tool_call_id = own(models.CharField(max_length=32))
    # A digest of the server that it was meant for. An approval holds for no other.
    destination = own(models.CharField(max_length=64, blank=True))
    # As the client is to get it, with nothing masked: the outcome, or a request for input.
    answer = personal_copy(SecretField(blank=True))
    # Set once it is over, and then when it is forgotten.
    until = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return self.tool_call_id


class Letter(Visible, HasSecrets):
    """A client's reply or cancellation, which reached a process other than the one that needs it."""

    seen_with = None

    address = models.CharField(primary_key=True, max_length=64)
    message = SecretField()
    created_at = models.DateTimeField(default=clock.now)

    def __str__(self) -> str:
        return self.address
