import django.core.validators
import django.db.models.deletion
import django.db.models.functions.comparison
import django.db.models.functions.text
import django.utils.timezone
import uuid
from decimal import Decimal
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('policies', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Agent',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=64, unique=True, validators=[django.core.validators.RegexValidator('\\A\\w[\\w.-]*\\Z', 'Use letters, digits and . _ - only.')], verbose_name='name')),
                ('program', models.CharField(blank=True, max_length=64, verbose_name='program')),
                ('description', models.CharField(blank=True, max_length=200, verbose_name='description')),
                ('created_at', models.DateTimeField(auto_now_add=True, verbose_name='created')),
                ('spend_key', models.CharField(blank=True, max_length=64)),
                ('spend_usd', models.DecimalField(decimal_places=9, default=Decimal('0'), max_digits=24)),
                ('policy', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to='policies.policy', verbose_name='policy')),
            ],
            options={
                'verbose_name': 'agent',
                'verbose_name_plural': 'agents',
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='ApiKey',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', models.CharField(max_length=64, unique=True)),
                ('prefix', models.CharField(max_length=16, verbose_name='starts with')),
                ('created_at', models.DateTimeField(auto_now_add=True, verbose_name='created')),
                ('revoked_at', models.DateTimeField(blank=True, null=True, verbose_name='revoked')),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='keys', to='agents.agent')),
            ],
            options={
                'verbose_name': 'key',
                'verbose_name_plural': 'keys',
                'ordering': ['-created_at'],
            },
        ),
        migrations.CreateModel(
            name='Run',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ('origin', models.CharField(choices=[('live', 'Live'), ('imported', 'Imported'), ('evaluation', 'Evaluation')], default='live', max_length=16, verbose_name='origin')),
                ('hosted', models.BooleanField(default=False, verbose_name='hosted')),
                ('status', models.CharField(choices=[('running', 'Running'), ('waiting', 'Waiting'), ('completed', 'Completed'), ('failed', 'Failed'), ('blocked', 'Blocked'), ('cancelled', 'Cancelled')], default='running', max_length=16, verbose_name='status')),
                ('external_id', models.CharField(blank=True, max_length=255, verbose_name='external id')),
                ('input', models.TextField(blank=True, verbose_name='query')),
                ('labels', models.JSONField(blank=True, default=dict, verbose_name='labels')),
                ('on_behalf_of', models.CharField(blank=True, max_length=254, verbose_name='on behalf of')),
                ('final_output', models.TextField(blank=True, verbose_name='answer')),
                ('error', models.TextField(blank=True, verbose_name='error')),
                ('redacted', models.JSONField(default=list)),
                ('goal_achieved', models.BooleanField(null=True, verbose_name='goal achieved')),
                ('cost_usd', models.DecimalField(decimal_places=9, default=Decimal('0'), max_digits=24, verbose_name='cost (USD)')),
                ('tokens', models.BigIntegerField(default=0, verbose_name='tokens')),
                ('iterations', models.PositiveIntegerField(default=0, verbose_name='calls')),
                ('due_at', models.DateTimeField(null=True)),
                ('lease', models.PositiveIntegerField(default=0)),
                ('lease_until', models.DateTimeField(null=True)),
                ('lapses', models.PositiveIntegerField(default=0)),
                ('created_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now, verbose_name='started')),
                ('active_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('finished_at', models.DateTimeField(null=True, verbose_name='finished')),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='runs', to='agents.agent', verbose_name='agent')),
            ],
            options={
                'verbose_name': 'run',
                'verbose_name_plural': 'runs',
            },
        ),
        migrations.CreateModel(
            name='Call',
            fields=[
                ('id', models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ('number', models.PositiveIntegerField(verbose_name='step')),
                ('tool_call_id', models.CharField(max_length=255)),
                ('tool', models.CharField(max_length=128, verbose_name='tool')),
                ('arguments_json', models.TextField()),
                ('digest', models.CharField(max_length=64)),
                ('asked_digest', models.CharField(max_length=64)),
                ('asked_json', models.TextField(blank=True)),
                ('reason', models.TextField(blank=True, verbose_name='reason')),
                ('status', models.CharField(choices=[('pending', 'Pending'), ('approved', 'Approved'), ('running', 'Running'), ('succeeded', 'Succeeded'), ('failed', 'Failed'), ('denied', 'Denied'), ('rejected', 'Rejected'), ('expired', 'Expired'), ('cancelled', 'Cancelled'), ('unknown', 'Unknown')], max_length=16, verbose_name='status')),
                ('violation_json', models.TextField(blank=True)),
                ('message', models.TextField(blank=True)),
                ('was_held', models.BooleanField(default=False)),
                ('was_observed', models.BooleanField(default=False)),
                ('attempt', models.CharField(blank=True, max_length=64)),
                ('result_json', models.TextField(blank=True)),
                ('error', models.TextField(blank=True, verbose_name='error')),
                ('cost_usd', models.DecimalField(decimal_places=9, default=Decimal('0'), max_digits=24, verbose_name='cost (USD)')),
                ('tokens', models.BigIntegerField(default=0)),
                ('deadline', models.DateTimeField(null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, verbose_name='asked')),
                ('started_at', models.DateTimeField(null=True)),
                ('finished_at', models.DateTimeField(null=True)),
                ('live_agent', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='agents.agent')),
                ('policy_version', models.ForeignKey(db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='policies.policyversion')),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='calls', to='agents.run')),
            ],
            options={
                'verbose_name': 'call',
                'verbose_name_plural': 'calls',
                'ordering': ['number'],
            },
        ),
        migrations.CreateModel(
            name='Turn',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('number', models.PositiveIntegerField()),
                ('proposals_json', models.TextField()),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='turns', to='agents.run')),
            ],
            options={
                'ordering': ['number'],
            },
        ),
        migrations.CreateModel(
            name='Pause',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('by', models.CharField(max_length=160)),
                ('since', models.DateTimeField(auto_now_add=True)),
                ('agent', models.OneToOneField(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='pause', to='agents.agent')),
            ],
            options={
                'constraints': [models.UniqueConstraint(django.db.models.functions.comparison.Coalesce('agent', 0), name='one_pause_for_all')],
            },
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['agent', 'created_at'], name='run_by_agent'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(fields=['status', 'created_at'], name='run_by_status'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('due_at__isnull', False)), fields=['due_at'], name='run_due'),
        ),
        migrations.AddIndex(
            model_name='run',
            index=models.Index(condition=models.Q(('lease_until__isnull', False)), fields=['lease_until'], name='run_leased'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.UniqueConstraint(condition=models.Q(('external_id', ''), _negated=True), fields=('agent', 'external_id'), name='one_run_an_external_id'),
        ),
        migrations.AddIndex(
            model_name='call',
            index=models.Index(condition=models.Q(('deadline__isnull', False)), fields=['deadline'], name='call_deadline'),
        ),
        migrations.AddIndex(
            model_name='call',
            index=models.Index(fields=['live_agent', 'created_at'], name='call_by_agent'),
        ),
        migrations.AddIndex(
            model_name='call',
            index=models.Index(models.F('live_agent'), django.db.models.functions.text.Lower('tool'), models.F('status'), models.F('finished_at'), name='call_by_tool'),
        ),
        migrations.AddConstraint(
            model_name='call',
            constraint=models.UniqueConstraint(fields=('run', 'number'), name='one_call_a_step'),
        ),
        migrations.AddConstraint(
            model_name='call',
            constraint=models.UniqueConstraint(fields=('run', 'tool_call_id', 'asked_digest'), name='one_call_an_identity'),
        ),
        migrations.AddConstraint(
            model_name='turn',
            constraint=models.UniqueConstraint(fields=('run', 'number'), name='one_turn_a_number'),
        ),
    ]
