import django.db.models.deletion
import django.utils.timezone
import generators.models.generator
import generators.models.ordered_json
import uuid
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='Generator',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('key', models.CharField(help_text='Its name in rules files and on its events.', max_length=100, unique=True)),
                ('kind', models.CharField(choices=generators.models.generator.kind_choices, max_length=20)),
                ('config', generators.models.ordered_json.OrderedJSONField(blank=True, default=dict)),
                ('deliver', models.BooleanField(default=False, help_text='Let its events send webhooks and notifications, as real ones do.')),
                ('autostart', models.BooleanField(default=False, help_text='Start a run when it is added or changed.')),
                ('version', models.PositiveIntegerField(default=0, editable=False)),
                ('topic_fields', generators.models.ordered_json.OrderedJSONField(blank=True, default=dict, editable=False)),
            ],
            options={
                'ordering': ['key'],
            },
        ),
        migrations.CreateModel(
            name='Recording',
            fields=[
                ('digest', models.CharField(max_length=64, primary_key=True, serialize=False)),
                ('name', models.CharField(max_length=255)),
                ('size', models.BigIntegerField()),
                ('uploaded', models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='GeneratorVersion',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('key', models.CharField(max_length=100)),
                ('number', models.PositiveIntegerField()),
                ('kind', models.CharField(max_length=20)),
                ('config', generators.models.ordered_json.OrderedJSONField()),
                ('deliver', models.BooleanField()),
                ('created', models.DateTimeField(default=django.utils.timezone.now)),
                ('author', models.CharField(blank=True, max_length=200)),
                ('generator', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='versions', to='generators.generator')),
            ],
        ),
        migrations.CreateModel(
            name='RecordingPart',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('content', models.BinaryField()),
                ('recording', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='parts', to='generators.recording')),
            ],
        ),
        migrations.CreateModel(
            name='Run',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('seed', models.CharField(max_length=20)),
                ('status', models.CharField(choices=[('new', 'Not started'), ('running', 'Running'), ('paused', 'Paused'), ('finished', 'Finished'), ('ended', 'Ended')], db_index=True, default='running', max_length=10)),
                ('note', models.TextField(blank=True)),
                ('started', models.DateTimeField(default=django.utils.timezone.now)),
                ('ended', models.DateTimeField(blank=True, null=True)),
                ('messages', models.BigIntegerField(default=0)),
                ('counts', generators.models.ordered_json.OrderedJSONField(default=dict)),
                ('token', models.UUIDField(default=uuid.uuid4)),
                ('steps', models.BigIntegerField(default=0)),
                ('entries', models.BigIntegerField(default=0)),
                ('state', models.TextField(blank=True)),
                ('unsent', models.BinaryField(null=True)),
                ('has_unsent', models.BooleanField(db_index=True, default=False)),
                ('clock_start', models.BigIntegerField(default=0)),
                ('due_at', models.BigIntegerField(default=0)),
                ('was_stopped', models.BooleanField(default=True)),
                ('claimed_until', models.BigIntegerField(default=0)),
                ('position', models.BigIntegerField(null=True)),
                ('unpaced_bytes', models.BigIntegerField(default=0)),
                ('generator', models.ForeignKey(null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='runs', to='generators.generator')),
                ('version', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='runs', to='generators.generatorversion')),
            ],
            options={
                'verbose_name': 'generator run',
            },
        ),
        migrations.CreateModel(
            name='LogEntry',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('time', models.DateTimeField()),
                ('level', models.CharField(max_length=5)),
                ('message', models.TextField()),
                ('generator', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='log', to='generators.generator')),
                ('run', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='log', to='generators.run')),
            ],
            options={
                'verbose_name': 'generator log entry',
                'verbose_name_plural': 'generator log entries',
            },
        ),
        migrations.CreateModel(
            name='TableChange',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('topic', models.CharField(max_length=200)),
                ('time', models.DateTimeField()),
                ('change', models.CharField(choices=[('insert', 'insert'), ('delete', 'delete')], max_length=6)),
                ('row', generators.models.ordered_json.OrderedJSONField()),
                ('generator', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='table_changes', to='generators.generator')),
            ],
        ),
        migrations.CreateModel(
            name='TableRow',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('topic', models.CharField(max_length=200)),
                ('key', models.CharField(max_length=32)),
                ('row', generators.models.ordered_json.OrderedJSONField()),
                ('generator', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='table_rows', to='generators.generator')),
            ],
        ),
        migrations.AddConstraint(
            model_name='generatorversion',
            constraint=models.UniqueConstraint(fields=('generator', 'number'), name='one_generator_version'),
        ),
        migrations.AddIndex(
            model_name='tablechange',
            index=models.Index(fields=['generator', 'topic', 'id'], name='table_changes_in_order'),
        ),
        migrations.AddIndex(
            model_name='tablerow',
            index=models.Index(fields=['generator', 'topic', 'id'], name='table_rows_in_order'),
        ),
        migrations.AddConstraint(
            model_name='tablerow',
            constraint=models.UniqueConstraint(fields=('generator', 'topic', 'key'), name='one_row_per_key'),
        ),
    ]
