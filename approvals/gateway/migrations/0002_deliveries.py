import django.db.models.deletion
import visto_core.stored_secrets
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('agents', '0017_calls_that_did_not_run'),
        ('gateway', '0001_initial'),
        ('upstreams', '0002_moves'),
    ]

    operations = [
        migrations.CreateModel(
            name='Delivery',
            fields=[
                ('call', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='+', serialize=False, to='agents.call')),
                ('asked_key', models.CharField(max_length=64)),
                ('edited_key', models.CharField(blank=True, max_length=64)),
                ('is_read_only', models.BooleanField(default=False)),
                ('caller', models.CharField(blank=True, max_length=64)),
                ('destination', models.CharField(blank=True, max_length=64)),
                ('session', models.CharField(blank=True, max_length=64)),
                ('request', models.CharField(blank=True, max_length=64)),
                ('seen_at', models.DateTimeField()),
                ('answer', visto_core.stored_secrets.SecretField(blank=True)),
                ('created_at', models.DateTimeField(db_index=True)),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='agents.run')),
            ],
        ),
        migrations.CreateModel(
            name='StoredSession',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('conversation', models.CharField(max_length=64)),
                ('destination', models.CharField(max_length=64)),
                ('secret', visto_core.stored_secrets.SecretField(blank=True)),
                ('digest', models.CharField(blank=True, max_length=64)),
                ('believed', models.CharField(blank=True, max_length=64)),
                ('touched_at', models.DateTimeField()),
                ('run', models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='agents.run')),
                ('upstream', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='upstreams.upstream')),
            ],
        ),
        migrations.CreateModel(
            name='Twin',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('call', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='agents.call')),
                ('earlier', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to='agents.call')),
            ],
        ),
        migrations.AddIndex(
            model_name='delivery',
            index=models.Index(fields=['asked_key'], name='delivery_as_asked'),
        ),
        migrations.AddIndex(
            model_name='delivery',
            index=models.Index(fields=['edited_key'], name='delivery_as_edited'),
        ),
        migrations.AddConstraint(
            model_name='delivery',
            constraint=models.UniqueConstraint(condition=models.Q(models.Q(('caller', ''), _negated=True), ('is_read_only', False)), fields=('caller', 'asked_key'), name='one_delivery_a_callers_call'),
        ),
        migrations.AddConstraint(
            model_name='storedsession',
            constraint=models.UniqueConstraint(fields=('conversation', 'upstream'), name='one_session_a_conversation'),
        ),
        migrations.AddConstraint(
            model_name='twin',
            constraint=models.UniqueConstraint(fields=('call', 'earlier'), name='one_twin_a_pair'),
        ),
    ]
