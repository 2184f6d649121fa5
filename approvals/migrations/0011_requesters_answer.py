from django.db import migrations, models
from django.db.models import Q

from visto_core.migrating import AddConstraintOnline

DECIDED, LAPSED = ("approved", "rejected"), ("expired", "cancelled")


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("approvals", "0010_requester")]

    operations = [
        AddConstraintOnline(
            "approval",
            models.CheckConstraint(
                condition=Q(status="pending", decided_at=None, decided_by=None)
                | Q(status__in=DECIDED, decided_at__isnull=False, decided_by__isnull=False)
                | Q(status__in=DECIDED, decided_at__isnull=False, confirmed__isnull=False)
                | Q(status__in=LAPSED, decided_at__isnull=False, decided_by=None),
                name="approval_fits_its_answer",
            ),
        )
    ]
