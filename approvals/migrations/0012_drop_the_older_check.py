from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("approvals", "0011_requesters_answer")]

    operations = [migrations.RemoveConstraint("approval", "approval_fits_its_status")]
