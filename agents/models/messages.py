"""What a user says to an agent after a run has begun."""

from django.db import models

from agents.models.runs import Run, RunData
from visto_core.personal_data import ERASED, personal, personal_id

MOST_MESSAGES = 1000
LONGEST_MESSAGE = 100_000
# Of all of a run's messages, which are read together.
MOST_MESSAGE_CHARACTERS = 2_000_000


class Message(RunData):
    run = models.ForeignKey(Run, models.CASCADE, related_name="messages", db_index=False)
    # The runtime's id for it.
    key = personal_id(models.CharField(max_length=255))
    text = personal(models.TextField(blank=True), erased=ERASED)
    # It came before a call if this is less than the call's number.
    calls_before = models.PositiveIntegerField()
    created_at = models.DateTimeField()

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_message_a_key")]

    def __str__(self) -> str:
        return self.key
