import telemetry.models.durations
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='Counter',
            fields=[
                ('name', models.CharField(max_length=50, primary_key=True, serialize=False)),
                ('value', models.BigIntegerField(default=0)),
            ],
        ),
        migrations.CreateModel(
            name='Device',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(help_text='As its messages spell it.', max_length=500, unique=True)),
                ('attributes', models.JSONField(blank=True, default=dict, help_text='Such as {"max_temp": 4}, which a variable reads as $DEVICE$.max_temp.')),
                ('expected_on', models.JSONField(blank=True, default=list, help_text='Topics on which it counts as silent even if it was never heard.')),
                ('retired', models.BooleanField(default=False, help_text='Ends its open events and drops its state.')),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='RejectedMessage',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('topic', models.CharField(max_length=200)),
                ('received', models.DateTimeField()),
                ('reason', models.TextField()),
                ('payload', models.TextField(blank=True)),
            ],
            options={
                'ordering': ['-id'],
            },
        ),
        migrations.CreateModel(
            name='Topic',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(help_text='Such as /robot/status.', max_length=200, unique=True)),
                ('pulsar_name', models.CharField(blank=True, editable=False, max_length=200, unique=True, verbose_name='Pulsar name')),
                ('device_field', models.CharField(blank=True, help_text='Names the device. Empty: found in the next message. "none": a shared topic.', max_length=200)),
                ('time_field', models.CharField(blank=True, help_text='Holds the time. Empty: found in the next message. "none": the time of arrival.', max_length=200)),
                ('timezone', models.CharField(blank=True, default='UTC', help_text='For times that name no zone, such as Europe/Oslo.', max_length=64)),
                ('max_delay', telemetry.models.durations.DurationTextField(blank=True, help_text='For devices that upload in batches: timers and windows wait this much longer, such as 1h.', max_length=50)),
                ('retention', telemetry.models.durations.DurationTextField(blank=True, default='30d', help_text='How long history keeps its messages. Empty: for ever.', max_length=50)),
                ('messages', models.BigIntegerField(default=0, editable=False)),
                ('late', models.BigIntegerField(default=0, editable=False)),
                ('ahead', models.BigIntegerField(default=0, editable=False)),
                ('rejected', models.BigIntegerField(default=0, editable=False)),
                ('last_received', models.BigIntegerField(default=0, editable=False)),
                ('longest_lag', models.BigIntegerField(default=0, editable=False)),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='Zone',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(help_text='As in inside(lat, lon, "name").', max_length=100, unique=True)),
                ('geojson', models.JSONField(help_text='A Polygon or MultiPolygon, or features that hold them. Longitude comes first.', verbose_name='GeoJSON')),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='LastValues',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('topic', models.CharField(max_length=200)),
                ('device', models.CharField(blank=True, max_length=500)),
                ('received', models.BigIntegerField()),
                ('time', models.BigIntegerField()),
                ('values', models.TextField()),
                ('readings', models.TextField(blank=True)),
                ('simulated', models.BooleanField(db_default=False, default=False)),
            ],
            options={
                'verbose_name_plural': 'last values',
                'constraints': [models.UniqueConstraint(fields=('topic', 'device'), name='one_row_per_topic_and_device')],
            },
        ),
    ]
