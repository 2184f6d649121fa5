"""Mark the stored calls of which Visto itself knew that they did not run."""

from django.db import migrations

from visto_core.migrating import batches

# 0.2.0 also took other statuses, such as 408, for "not sent". The tool may have run before those.
UNREAD = r"it answered HTTP (307|308|401|403|404|405|413|415|429)\.$"


def mark(apps, schema_editor):
    failed = apps.get_model("agents", "Call").objects.filter(status="failed", live_agent__isnull=False)
    settled = apps.get_model("audit", "Entry").objects.filter(action="call.settled")
    for entries in batches(settled):
        failed.filter(pk__in=list(entries.values_list("call", flat=True))).update(did_not_run=True)

    of_the_gateway = apps.get_model("agents", "Run").objects.filter(visto_runs_tools=True, visto_plans=False)
    for runs in batches(of_the_gateway):
        not_sent = failed.filter(run__in=runs, error__startswith="It was not sent. ")
        not_sent.exclude(error__contains="it answered HTTP ").update(did_not_run=True)
        not_sent.filter(error__regex=UNREAD).update(did_not_run=True)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("agents", "0016_did_not_run"), ("audit", "0005_teams")]

    operations = [migrations.RunPython(mark, migrations.RunPython.noop)]
