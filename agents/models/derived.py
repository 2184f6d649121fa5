"""What is worked out from runs and calls, to find or to mask them. Nobody is shown these rows."""

from django.db import models

from agents.models.calls import Call
from agents.models.runs import Run
from visto_core.personal_data import own, personal_copy
from visto_core.visibility import Visible


class ArgumentKey(Visible):
    """A digest of one argument of a live call, with its name and agent: see agents.history.argument_index."""

    seen_with = None

    pk = models.CompositePrimaryKey("key", "run", "tool", "call")
    key = personal_copy(models.BigIntegerField())
    # No constraints, whose checks would cost more than the rows.
    run = models.ForeignKey(Run, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    # In lower case.
    tool = own(models.CharField(max_length=128))
    call = models.ForeignKey(Call, models.CASCADE, related_name="+", db_constraint=False)

    def __str__(self) -> str:
        return str(self.key)


class MaskedValue(Visible):
    """A value that stood under a redacted name in this run: see agents.masking."""

    seen_with = None

    run = models.ForeignKey(Run, models.CASCADE, related_name="masked_values", db_index=False)
    digest = personal_copy(models.CharField(max_length=64))
    value = personal_copy(models.TextField())

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "digest"], name="one_row_a_masked_value")]

    def __str__(self) -> str:
        return self.digest


class RunText(Visible):
    """What a search can find of one run, already masked: see agents.search.index."""

    seen_with = None

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+")
    # Stands for the agent, and the names that its policy redacted then.
    mask_key = models.BigIntegerField(db_index=True)
    # The search for a person reads the originals, which tell a name from a key or a tool.
    text = personal_copy(models.TextField(), is_searched=False)

    def __str__(self) -> str:
        return str(self.run_id)
