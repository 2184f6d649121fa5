import agents.hosted.models
import django.core.validators
import django.db.models.deletion
from decimal import Decimal
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('agents', '0002_recorded_runs'),
    ]

    operations = [
        migrations.CreateModel(
            name='HttpTool',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=64, unique=True, validators=[django.core.validators.RegexValidator('\\A[A-Za-z0-9_-]+\\Z', 'Use A-Z, a-z, digits, _ and - only.')], verbose_name='name')),
                ('description', models.CharField(help_text='The model reads this.', max_length=1000, verbose_name='description')),
                ('url', models.CharField(max_length=500, validators=[django.core.validators.RegexValidator('\\Ahttps?://[^\\s/@]+(/\\S*)?\\Z', 'Give a URL that starts with https:// or http://.')], verbose_name='URL')),
                ('parameters', models.JSONField(blank=True, default=dict)),
                ('read_only', models.BooleanField(default=False, verbose_name='it only reads')),
                ('idempotent', models.BooleanField(default=False, verbose_name='it honours Idempotency-Key, so it may be retried')),
                ('cost_usd', models.DecimalField(decimal_places=6, default=Decimal('0'), max_digits=12, validators=[django.core.validators.MinValueValidator(0)], verbose_name='cost (USD)')),
                ('timeout', models.PositiveIntegerField(default=30, validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(200)], verbose_name='time-out, in seconds')),
                ('secret', models.CharField(default=agents.hosted.models.new_secret, max_length=64)),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.AddField(
            model_name='run',
            name='model_requests',
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name='turn',
            name='message_json',
            field=models.TextField(blank=True),
        ),
        migrations.CreateModel(
            name='ModelSetup',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('system_prompt', models.TextField(verbose_name='system prompt')),
                ('base_url', models.CharField(default='https://api.openai.com/v1', max_length=500, validators=[django.core.validators.RegexValidator('\\Ahttps?://[^\\s/@]+(/\\S*)?\\Z', 'Give a URL that starts with https:// or http://.')], verbose_name='endpoint')),
                ('model', models.CharField(max_length=200, verbose_name='model')),
                ('key_variable', models.CharField(blank=True, default='OPENAI_API_KEY', help_text="Read from the worker's environment. Leave it empty if the endpoint needs no key.", max_length=100, validators=[django.core.validators.RegexValidator('\\A\\w+_API_KEY\\Z', 'The name must end in _API_KEY.')], verbose_name='variable with its key')),
                ('input_price', models.DecimalField(decimal_places=6, default=Decimal('0'), max_digits=12, validators=[django.core.validators.MinValueValidator(0)], verbose_name='USD for a million tokens in')),
                ('output_price', models.DecimalField(decimal_places=6, default=Decimal('0'), max_digits=12, validators=[django.core.validators.MinValueValidator(0)], verbose_name='USD for a million tokens out')),
                ('timeout', models.PositiveIntegerField(default=60, validators=[django.core.validators.MinValueValidator(1), django.core.validators.MaxValueValidator(200)], verbose_name='time-out, in seconds')),
                ('tools', models.JSONField(blank=True, default=list, verbose_name='tools')),
                ('agent', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='model_setup', to='agents.agent')),
            ],
        ),
        migrations.CreateModel(
            name='Spend',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('key', models.CharField(max_length=255)),
                ('cost_usd', models.DecimalField(decimal_places=9, max_digits=24)),
                ('tokens', models.BigIntegerField()),
                ('created_at', models.DateTimeField()),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='agents.agent')),
                ('run', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='spends', to='agents.run')),
            ],
            options={
                'indexes': [models.Index(fields=['agent', 'created_at'], name='spend_by_agent')],
                'constraints': [models.UniqueConstraint(fields=('run', 'key'), name='one_spend_a_key')],
            },
        ),
    ]
