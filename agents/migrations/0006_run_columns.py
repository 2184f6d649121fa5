import django.db.models.deletion
from django.db import migrations, models


def hosted_meant_both(apps, schema_editor):
    apps.get_model('agents', 'Run').objects.filter(visto_plans=True).update(visto_runs_tools=True)


class Migration(migrations.Migration):

    dependencies = [
        ('agents', '0005_live_indexes'),
    ]

    operations = [
        migrations.RenameField(model_name='run', old_name='hosted', new_name='visto_plans'),
        migrations.CreateModel(
            name='MaskedValue',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(max_length=64)),
                ('value', models.TextField()),
            ],
        ),
        migrations.AddField(
            model_name='run',
            name='restored_at',
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name='run',
            name='values_learnt',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='run',
            name='visto_runs_tools',
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name='run',
            name='visto_plans',
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name='maskedvalue',
            name='run',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='masked_values', to='agents.run'),
        ),
        migrations.AddConstraint(
            model_name='maskedvalue',
            constraint=models.UniqueConstraint(fields=('run', 'digest'), name='one_row_a_masked_value'),
        ),
        migrations.RunPython(hosted_meant_both, migrations.RunPython.noop),
    ]
