from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('agents', '0006_run_columns'),
    ]

    operations = [
        migrations.AddConstraint(
            model_name='call',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(models.Q(('live_agent__isnull', False), models.Q(models.Q(models.Q(('deadline__isnull', False), ('finished_at', None)), ('status', 'pending'), ('was_held', True)), models.Q(models.Q(('deadline__isnull', False), ('finished_at', None)), ('status', 'approved')), models.Q(models.Q(('started_at__isnull', False), models.Q(('attempt', ''), _negated=True)), ('finished_at', None), ('status', 'running')), models.Q(models.Q(('started_at__isnull', False), models.Q(('attempt', ''), _negated=True)), ('deadline', None), ('finished_at', None), ('status', 'unknown')), models.Q(models.Q(('started_at__isnull', False), models.Q(('attempt', ''), _negated=True)), models.Q(('deadline', None), ('finished_at__isnull', False)), ('status__in', ('succeeded', 'failed'))), models.Q(models.Q(('deadline', None), ('finished_at__isnull', False)), ('cost_usd', 0), ('status__in', ('denied', 'rejected', 'expired', 'cancelled')), ('tokens', 0), models.Q(('was_held', True), models.Q(('status', 'rejected'), _negated=True), _connector='OR')), _connector='OR')), models.Q(models.Q(('live_agent__isnull', False), _negated=True), ('deadline', None), ('status__in', ('succeeded', 'failed', 'denied', 'unknown'))), _connector='OR'), models.Q(('result_json', ''), ('status', 'succeeded'), _connector='OR')), name='call_fits_its_status'),
        ),
        migrations.AddConstraint(
            model_name='run',
            constraint=models.CheckConstraint(condition=models.Q(models.Q(models.Q(('erased_at', None), ('finished_at', None), ('origin', 'live'), ('status__in', ('running', 'waiting'))), models.Q(('finished_at__isnull', False), ('origin__in', ['live', 'imported', 'evaluation']), ('status__in', ('completed', 'failed', 'blocked', 'cancelled'))), _connector='OR'), models.Q(models.Q(('visto_plans', True), ('visto_runs_tools', True)), models.Q(('lease_until', None), ('visto_plans', False)), _connector='OR')), name='run_fits_its_status'),
        ),
    ]
