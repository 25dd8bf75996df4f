import django.core.validators
import django.db.models.deletion
import django.utils.timezone
import telemetry.models.durations
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='ConditionVariable',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(blank=True, help_text="A label. Empty: the variable's own name.", max_length=200)),
                ('description', models.TextField(blank=True)),
                ('variable', models.CharField(help_text='name : /topic.field, such as volts : /robot/status.battery.volts', max_length=600)),
            ],
            options={
                'ordering': ['name', 'id'],
            },
        ),
        migrations.CreateModel(
            name='EventType',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=200, unique=True)),
                ('level', models.CharField(choices=[('info', 'Info'), ('warning', 'Warning'), ('error', 'Error'), ('critical', 'Critical')], default='info', max_length=10)),
                ('description', models.TextField(blank=True)),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='PoseSource',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=200, unique=True)),
                ('description', models.TextField(blank=True)),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='RequestedData',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(max_length=200)),
                ('description', models.TextField(blank=True)),
                ('destination_url', models.CharField(help_text="$EVENT$ for the event's metadata, /api/poses/ for a pose, or a URL to post to.", max_length=2000, verbose_name='destination URL')),
                ('payload', models.JSONField(blank=True, default=dict, help_text='Values are "/topic.field", "[fixed text]", "$EVENT$", "$TIME$" or "$DEVICE$".')),
                ('secret_headers', models.JSONField(blank=True, default=dict, help_text='Sent with each post, and never shown again or exported.')),
            ],
            options={
                'verbose_name_plural': 'requested data',
                'ordering': ['name', 'id'],
            },
        ),
        migrations.CreateModel(
            name='Trigger',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('key', models.CharField(help_text='Names it in events, files and the API.', max_length=100, unique=True)),
                ('name', models.CharField(blank=True, help_text='Empty: the key.', max_length=200)),
                ('description', models.TextField(blank=True)),
                ('is_active', models.BooleanField(default=True, help_text='Switching it off ends its open events.')),
                ('condition', models.TextField(blank=True, help_text='A Python expression, such as volts < 11.2')),
                ('fire', models.CharField(blank=True, choices=[('every', 'every: at each true evaluation'), ('once', 'once: one event per episode')], help_text='Unset: once if it has a hold, clear, clear hold or silence, and otherwise every.', max_length=10)),
                ('hold', telemetry.models.durations.DurationTextField(blank=True, help_text='The condition must stay true this long, such as 30s.', max_length=50)),
                ('clear', models.TextField(blank=True, help_text='Ends the event when true, such as volts > 12')),
                ('clear_hold', telemetry.models.durations.DurationTextField(blank=True, help_text='The event ends only once it has been clear this long.', max_length=50)),
                ('cooldown', telemetry.models.durations.DurationTextField(blank=True, help_text='The least time between two firings for one device.', max_length=50)),
                ('silence', telemetry.models.durations.DurationTextField(blank=True, help_text='Fires when a device is not heard for more than this.', max_length=50)),
                ('count', models.IntegerField(blank=True, help_text='Fires on this many true evaluations...', null=True)),
                ('within', telemetry.models.durations.DurationTextField(blank=True, help_text='...within this long, such as 10m.', max_length=50)),
                ('max_age', telemetry.models.durations.DurationTextField(blank=True, help_text='A value older than this is unknown.', max_length=50)),
                ('creates_event', models.BooleanField(default=True)),
                ('version', models.PositiveIntegerField(default=0, editable=False)),
                ('fired_count', models.BigIntegerField(default=0, editable=False, verbose_name='times fired')),
                ('error_count', models.BigIntegerField(default=0, editable=False, verbose_name='errors')),
                ('unknown_count', models.BigIntegerField(default=0, editable=False, verbose_name='unknown results')),
                ('unknown_event_type_count', models.BigIntegerField(default=0, editable=False, verbose_name='unknown event types')),
                ('last_unknown', models.TextField(blank=True, editable=False, verbose_name='last reason for unknown')),
                ('last_error', models.TextField(blank=True, editable=False)),
                ('last_error_at', models.DateTimeField(blank=True, editable=False, null=True)),
                ('load_error', models.TextField(blank=True, editable=False, verbose_name='not running because')),
                ('condition_variables', models.ManyToManyField(blank=True, related_name='triggers', to='data_collection.conditionvariable')),
                ('event_type', models.ForeignKey(blank=True, help_text='Empty: one named after the key.', null=True, on_delete=django.db.models.deletion.PROTECT, related_name='triggers', to='data_collection.eventtype')),
                ('requested_dataset', models.ManyToManyField(blank=True, related_name='triggers', to='data_collection.requesteddata')),
            ],
            options={
                'ordering': ['key'],
            },
        ),
        migrations.CreateModel(
            name='Pose',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('lat', models.FloatField(validators=[django.core.validators.MinValueValidator(-90), django.core.validators.MaxValueValidator(90)], verbose_name='latitude')),
                ('lon', models.FloatField(validators=[django.core.validators.MinValueValidator(-180), django.core.validators.MaxValueValidator(180)], verbose_name='longitude')),
                ('elevation', models.FloatField(blank=True, null=True)),
                ('heading', models.FloatField(blank=True, null=True)),
                ('speed', models.FloatField(blank=True, null=True)),
                ('entity', models.CharField(blank=True, help_text='What was there. From a trigger, its device by default.', max_length=500)),
                ('timestamp', models.DateTimeField(default=django.utils.timezone.now)),
                ('simulated', models.BooleanField(default=False, editable=False)),
                ('pose_source', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='poses', to='data_collection.posesource')),
            ],
            options={
                'ordering': ['-id'],
                'indexes': [models.Index(fields=['entity', 'timestamp'], name='pose_by_entity')],
            },
        ),
        migrations.CreateModel(
            name='Event',
            fields=[
                ('id', models.BigIntegerField(blank=True, editable=False, primary_key=True, serialize=False)),
                ('trigger_key', models.CharField(blank=True, editable=False, max_length=100)),
                ('rule_version', models.PositiveIntegerField(blank=True, editable=False, null=True)),
                ('device', models.CharField(blank=True, max_length=500)),
                ('start_datetime', models.DateTimeField(blank=True, help_text='Empty: when it fired.', verbose_name='start')),
                ('fired_datetime', models.DateTimeField(blank=True, help_text='Empty: the start, or now.', verbose_name='fired')),
                ('end_datetime', models.DateTimeField(blank=True, null=True, verbose_name='end')),
                ('received_datetime', models.DateTimeField(default=django.utils.timezone.now, editable=False, verbose_name='arrived')),
                ('is_open', models.BooleanField(default=False, help_text='It is going on. Giving it an end closes it.', verbose_name='open')),
                ('retracted', models.BooleanField(default=False, editable=False)),
                ('metadata', models.JSONField(blank=True, default=dict)),
                ('values', models.JSONField(blank=True, default=dict, editable=False)),
                ('simulated', models.BooleanField(default=False, editable=False)),
                ('origin_generator', models.CharField(blank=True, editable=False, max_length=200)),
                ('origin_version', models.BigIntegerField(blank=True, editable=False, null=True)),
                ('origin_run', models.BigIntegerField(blank=True, editable=False, null=True)),
                ('origin_deliver', models.BooleanField(default=False, editable=False)),
                ('acknowledged_by', models.CharField(blank=True, editable=False, max_length=200)),
                ('acknowledged_at', models.DateTimeField(blank=True, editable=False, null=True)),
                ('note', models.TextField(blank=True)),
                ('event_type', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='events', to='data_collection.eventtype')),
                ('trigger', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='events', to='data_collection.trigger')),
            ],
            options={
                'ordering': ['-id'],
                'indexes': [models.Index(fields=['trigger_key', 'id'], name='event_by_trigger_key'), models.Index(fields=['device', 'id'], name='event_by_device'), models.Index(fields=['event_type', 'id'], name='event_by_type'), models.Index(fields=['fired_datetime'], name='event_by_fired'), models.Index(condition=models.Q(('is_open', True)), fields=['id'], name='event_open')],
            },
        ),
        migrations.CreateModel(
            name='TriggerVersion',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('trigger_key', models.CharField(max_length=100)),
                ('version', models.PositiveIntegerField()),
                ('definition', models.JSONField()),
                ('changed_by', models.CharField(blank=True, max_length=200)),
                ('changed_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('trigger', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='versions', to='data_collection.trigger')),
            ],
            options={
                'ordering': ['-id'],
                'constraints': [models.UniqueConstraint(fields=('trigger_key', 'version'), name='one_row_per_trigger_version')],
            },
        ),
    ]
