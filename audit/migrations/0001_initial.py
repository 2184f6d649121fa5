from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='Head',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('sequence', models.BigIntegerField(default=0)),
                ('hash', models.CharField(default='0000000000000000000000000000000000000000000000000000000000000000', max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name='Entry',
            fields=[
                ('sequence', models.BigIntegerField(primary_key=True, serialize=False, verbose_name='sequence')),
                ('at', models.DateTimeField(db_index=True, verbose_name='time')),
                ('action', models.CharField(max_length=64, verbose_name='action')),
                ('actor', models.CharField(max_length=160, verbose_name='actor')),
                ('agent', models.CharField(blank=True, max_length=64, verbose_name='agent')),
                ('run', models.CharField(blank=True, max_length=36, verbose_name='run')),
                ('call', models.CharField(blank=True, max_length=36, verbose_name='call')),
                ('tool', models.CharField(blank=True, max_length=128, verbose_name='tool')),
                ('code', models.CharField(blank=True, max_length=32, verbose_name='code')),
                ('payload', models.TextField(blank=True)),
                ('salt', models.CharField(blank=True, max_length=32)),
                ('payload_digest', models.CharField(max_length=64)),
                ('previous', models.CharField(max_length=64)),
                ('hash', models.CharField(max_length=64)),
            ],
            options={
                'verbose_name': 'audit entry',
                'verbose_name_plural': 'audit log',
                'ordering': ['-sequence'],
                'indexes': [models.Index(fields=['action', 'sequence'], name='audit_by_action'), models.Index(fields=['actor', 'sequence'], name='audit_by_actor'), models.Index(fields=['agent', 'sequence'], name='audit_by_agent'), models.Index(fields=['run', 'sequence'], name='audit_by_run'), models.Index(fields=['tool', 'sequence'], name='audit_by_tool'), models.Index(fields=['code', 'sequence'], name='audit_by_code')],
            },
        ),
    ]
