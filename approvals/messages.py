"""A runtime passes on what its user says later in a run."""

from uuid import UUID

from django.db.models import Count, Sum
from django.db.models.functions import Length

from agents import erased_ids
from agents.models import Message
from agents.models.messages import MOST_MESSAGE_CHARACTERS, MOST_MESSAGES
from approvals import gate
from approvals.errors import Conflict
from approvals.storage.locks import locked_run
from visto_core import canonical, clock
from visto_core.actors import Actor, Permission, requires


@requires(Permission.RUN)
def add(run_id: UUID, id: str, text: str, *, by: Actor) -> tuple[Message, bool]:
    """Say whether it is new: a known id gives the message that has it."""
    text = canonical.escape(text)
    with locked_run(run_id, by=by) as run:
        if not gate.runs_its_tools(by, run):
            raise Conflict("Only a live run of an external agent takes messages.")
        if known := run.messages.filter(key__in=erased_ids.spellings(run, id)).first():
            return known, False
        if not run.is_open:
            raise Conflict(f"This run is already {run.status}.")
        so_far = run.messages.aggregate(count=Count("pk"), size=Sum(Length("text"), default=0))
        if so_far["count"] >= MOST_MESSAGES or so_far["size"] + len(text) > MOST_MESSAGE_CHARACTERS:
            raise Conflict(
                f"A run takes at most {MOST_MESSAGES:,} messages, of {MOST_MESSAGE_CHARACTERS:,} characters "
                "in all. Start a new run."
            )
        # The search and the fast path go by the version.
        run.active_at, run.version = clock.now(), run.version + 1
        message = run.messages.create(
            key=id, text=text, calls_before=run.iterations, created_at=run.active_at
        )
    return message, True
