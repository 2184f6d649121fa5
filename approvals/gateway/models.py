"""What Visto remembers of MCP clients and their calls, so that any process can take the next request."""

from django.db import models
from django.db.models import Q

from agents.models import Call, Run
from agents.upstreams.models import Upstream
from visto_core import clock
from visto_core.personal_data import own, personal_copy
from visto_core.stored_secrets import HasSecrets, SecretField
from visto_core.visibility import Visible


class Delivery(Visible, HasSecrets):
    """A call whose client has not had its last word. The row goes when the client has."""

    seen_with = None

    call = models.OneToOneField(Call, models.CASCADE, primary_key=True, related_name="+")
    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    # Digests of the agent, the tool and the arguments by value: as asked, and as they stand after an edit.
    asked_key = personal_copy(models.CharField(max_length=64))
    edited_key = personal_copy(models.CharField(max_length=64, blank=True))
    is_read_only = models.BooleanField(default=False)
    # Of a client that names no conversation: a digest of its key, and of the person that it acts for.
    caller = personal_copy(models.CharField(max_length=64, blank=True))

    # The one request that is to get the answer, if any is waiting, and when its client was last seen there.
    request = own(models.CharField(max_length=64, blank=True))
    seen_at = models.DateTimeField()
    # As the client is to get it, with nothing masked: the outcome, or a request for input.
    answer = personal_copy(SecretField(blank=True))
    created_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["caller", "asked_key"],
                condition=~Q(caller="") & Q(is_read_only=False),
                name="one_delivery_a_callers_call",
            )
        ]
        indexes = [
            models.Index(fields=["asked_key"], name="delivery_as_asked"),
            models.Index(fields=["edited_key"], name="delivery_as_edited"),
        ]

    def __str__(self) -> str:
        return str(self.call_id)


class Twin(Visible):
    """The call was held because it may be a retry of the earlier one, which is in another run."""

    seen_with = None

    call = models.ForeignKey(Call, models.CASCADE, related_name="+", db_index=False)
    earlier = models.ForeignKey(Call, models.CASCADE, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["call", "earlier"], name="one_twin_a_pair")]

    def __str__(self) -> str:
        return str(self.earlier_id)


class StoredSession(Visible, HasSecrets):
    """A conversation's session with an upstream."""

    seen_with = None

    # A digest: see runs.Caller. A client lists tools, and so begins a session, before it has a run.
    conversation = personal_copy(models.CharField(max_length=64))
    upstream = models.ForeignKey(Upstream, models.CASCADE, related_name="+")
    # Set by the first call that is held or sent in it.
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="+")
    destination = own(models.CharField(max_length=64))
    # Its id and the upstream's greeting, as JSON, and a digest of that id. Both are empty once it is lost.
    secret = personal_copy(SecretField(blank=True))
    digest = own(models.CharField(max_length=64, blank=True))
    # The digest of the session that the model believes it is in.
    believed = own(models.CharField(max_length=64, blank=True))
    touched_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["conversation", "upstream"], name="one_session_a_conversation")
        ]

    def __str__(self) -> str:
        return self.digest


class Letter(Visible, HasSecrets):
    """A client's reply or cancellation, which reached a process other than the one that needs it."""

    seen_with = None

    address = models.CharField(primary_key=True, max_length=64)
    message = SecretField()
    created_at = models.DateTimeField(default=clock.now)

    def __str__(self) -> str:
        return self.address
