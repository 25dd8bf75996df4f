from typing import Any

from django.db import migrations, models


def store_as_given(apps: Any, editor: Any) -> None:
    """These are compressed already, which PostgreSQL would otherwise find out at length for each."""
    if editor.connection.vendor == 'postgresql':
        editor.execute('ALTER TABLE history_chunk ALTER messages SET STORAGE EXTERNAL, ALTER summary SET STORAGE EXTERNAL')
        editor.execute('ALTER TABLE history_block ALTER parquet SET STORAGE EXTERNAL')


class Migration(migrations.Migration):

    dependencies = [
        ('history', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='Block',
            fields=[
                ('id', models.BigAutoField(primary_key=True, serialize=False)),
                ('chunk', models.BigIntegerField(db_index=True)),
                ('topic_key', models.CharField(max_length=200)),
                ('earliest', models.BigIntegerField()),
                ('latest', models.BigIntegerField()),
                ('count', models.IntegerField()),
                ('size', models.IntegerField()),
                ('may_repeat', models.BooleanField()),
                ('device_field', models.CharField(max_length=200, null=True)),
                ('first_device', models.BinaryField(null=True)),
                ('last_device', models.BinaryField(null=True)),
                ('columns', models.BinaryField(null=True)),
                ('parquet', models.BinaryField(null=True)),
            ],
            options={
                'db_table': 'history_block',
            },
        ),
        migrations.CreateModel(
            name='Hold',
            fields=[
                ('id', models.BigAutoField(primary_key=True, serialize=False)),
                ('name', models.CharField(db_index=True, max_length=200)),
                ('topic_key', models.CharField(max_length=200)),
                ('start', models.BigIntegerField()),
                ('end', models.BigIntegerField()),
            ],
            options={
                'db_table': 'history_hold',
            },
        ),
        migrations.RunSQL(
            [
                '''
                INSERT INTO history_block (chunk, topic_key, earliest, latest, "count", size, may_repeat)
                SELECT c."last", c.topic_key, s.earliest, s.latest, c."count", c.size, TRUE
                FROM history_span s JOIN history_chunk c ON c."last" = s."last"
                ''',
                # Compaction then turns them into Parquet.
                'UPDATE history_chunk SET loose = TRUE',
            ]
        ),
        migrations.DeleteModel(
            name='Span',
        ),
        migrations.AddIndex(
            model_name='block',
            index=models.Index(fields=['topic_key', 'latest', 'earliest', 'device_field', 'first_device', 'last_device'], name='history_block_bounds'),
        ),
        migrations.RunPython(store_as_given, migrations.RunPython.noop),
    ]
