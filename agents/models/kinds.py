"""Which of a run's calls are of a kind, for `seen`: see agents.history.kind_marks."""

from django.db import models

from agents.models.calls import Call
from agents.models.runs import Run
from visto_core import clock
from visto_core.personal_data import own, personal_copy
from visto_core.visibility import Visible


class KindScan(Visible):
    """Every call of the run up to this number has been looked at for this kind."""

    seen_with = None

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    # A digest of the kind's members. It goes with its marks when the run is erased.
    kind = personal_copy(models.CharField(max_length=64))
    up_to = models.IntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "kind"], name="one_scan_a_kind")]

    def __str__(self) -> str:
        return self.kind


class KindMark(Visible):
    """The run's call with this number is of this kind, or may be."""

    seen_with = None

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    # It tells something of the call's arguments.
    kind = personal_copy(models.CharField(max_length=64))
    number = models.IntegerField()
    # Marks go with their run, so deleting a call need not look for any.
    call = models.ForeignKey(Call, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "kind", "number"], name="one_mark_a_call")]

    def __str__(self) -> str:
        return self.kind


class Vouch(Visible):
    """An operator has vouched for this call's result, with an approval that is complete."""

    seen_with = None

    call = models.ForeignKey(Call, models.CASCADE, related_name="+", db_index=False)
    # The policy, the rule and the kind: see Seen.trust.
    key = own(models.CharField(max_length=200))
    created_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["call", "key"], name="one_vouch_a_rule")]

    def __str__(self) -> str:
        return self.key
