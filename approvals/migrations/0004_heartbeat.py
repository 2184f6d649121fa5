from django.db import migrations


class Migration(migrations.Migration):

    dependencies = [
        ('approvals', '0003_operations'),
    ]

    # The table keeps its name.
    operations = [
        migrations.AlterModelTable(name='pulse', table='approvals_pulse'),
        migrations.RenameModel(old_name='Pulse', new_name='Heartbeat'),
    ]
