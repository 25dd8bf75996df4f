import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='Stream',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('statement', models.TextField(help_text='Such as: CREATE STREAM volts INTO "/robot/volts_1m" ON SELECT mean(volts) FROM "/robot/power" GROUP BY time(1m), robot')),
                ('name', models.CharField(blank=True, editable=False, max_length=100, unique=True)),
                ('source', models.CharField(blank=True, editable=False, max_length=200)),
                ('target', models.CharField(blank=True, editable=False, max_length=200)),
                ('description', models.TextField(blank=True)),
                ('is_active', models.BooleanField(default=True, help_text='Switching it off drops its open windows.')),
                ('forward_url', models.CharField(blank=True, help_text='An InfluxDB or openGemini that also gets the rows: http://influx:8086/write?db=rollups', max_length=2000, verbose_name='forward to')),
                ('forward_credentials', models.CharField(blank=True, help_text='user:password, or a token. Never shown again or exported.', max_length=2000)),
                ('changed_at', models.BigIntegerField(default=-9223372036854775807, editable=False)),
                ('points', models.BigIntegerField(default=0, editable=False)),
                ('rows', models.BigIntegerField(default=0, editable=False)),
                ('late_points', models.BigIntegerField(default=0, editable=False)),
                ('corrected_rows', models.BigIntegerField(default=0, editable=False)),
                ('skipped_values', models.BigIntegerField(default=0, editable=False, verbose_name='values that were no number')),
                ('over_limit', models.BigIntegerField(default=0, editable=False, verbose_name='left out by a limit')),
                ('open_windows', models.BigIntegerField(default=0, editable=False)),
                ('lag', models.BigIntegerField(blank=True, editable=False, null=True)),
                ('last_error', models.TextField(blank=True, editable=False)),
                ('claimed_until', models.BigIntegerField(default=0, editable=False)),
            ],
            options={
                'ordering': ['name'],
            },
        ),
        migrations.CreateModel(
            name='OwedCorrection',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('start', models.BigIntegerField()),
                ('keys', models.TextField()),
                ('received_by', models.BigIntegerField(null=True)),
                ('stream', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='owed_corrections', to='streams.stream')),
            ],
            options={
                'default_permissions': (),
            },
        ),
    ]
