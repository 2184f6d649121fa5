import django.db.models.deletion
import visto_core.clock
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('agents', '0021_facts'),
    ]

    operations = [
        migrations.CreateModel(
            name='KindMark',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(max_length=64)),
                ('number', models.IntegerField()),
                ('call', models.ForeignKey(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='agents.call')),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='agents.run')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('run', 'kind', 'number'), name='one_mark_a_call')],
            },
        ),
        migrations.CreateModel(
            name='KindScan',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(max_length=64)),
                ('up_to', models.IntegerField()),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='agents.run')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('run', 'kind'), name='one_scan_a_kind')],
            },
        ),
        migrations.CreateModel(
            name='Vouch',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('key', models.CharField(max_length=200)),
                ('created_at', models.DateTimeField(default=visto_core.clock.now)),
                ('call', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='agents.call')),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('call', 'key'), name='one_vouch_a_rule')],
            },
        ),
    ]
