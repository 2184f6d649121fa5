from io import StringIO

from django.core.management import call_command


def test_every_model_change_has_its_migration(db):
    out = StringIO()
    call_command("makemigrations", "--dry-run", "--no-input", stdout=out)
    assert out.getvalue() == "No changes detected\n"
