"""Keep people logged in: a session names the class that let it in, which has moved."""

from django.contrib.sessions.backends.db import SessionStore
from django.core import signing
from django.db import migrations

from visto_core.migrating import batches


def rename(apps, schema_editor):
    store = SessionStore()
    for sessions in batches(apps.get_model("sessions", "Session").objects.all()):
        for key, stored in list(sessions.values_list("pk", "session_data")):
            try:
                data = signing.loads(stored, salt=store.key_salt)
            except signing.BadSignature:
                continue
            if data.get("_auth_user_backend") == "visto.accounts.roles.RoleBackend":
                data["_auth_user_backend"] = "visto.accounts.logins.Backend"
                sessions.filter(pk=key, session_data=stored).update(session_data=store.encode(data))


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("accounts", "0007_teams"), ("sessions", "0001_initial")]

    operations = [migrations.RunPython(rename, migrations.RunPython.noop)]
