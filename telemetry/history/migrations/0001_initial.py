from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='StoredCatalog',
            fields=[
                ('topic_key', models.CharField(max_length=200, primary_key=True, serialize=False)),
                ('through', models.BigIntegerField()),
                ('oldest', models.BigIntegerField()),
                ('format', models.SmallIntegerField()),
                ('entries', models.BinaryField()),
            ],
            options={
                'db_table': 'history_catalog',
            },
        ),
        migrations.CreateModel(
            name='Span',
            fields=[
                ('pk', models.CompositePrimaryKey('last', 'earliest', blank=True, editable=False, primary_key=True, serialize=False)),
                ('last', models.BigIntegerField()),
                ('first', models.BigIntegerField()),
                ('topic_key', models.CharField(max_length=200)),
                ('kind', models.SmallIntegerField(choices=[(0, 'Sent'), (1, 'Derived'), (2, 'Correction'), (3, 'Outage')])),
                ('size', models.IntegerField()),
                ('scale', models.SmallIntegerField()),
                ('earliest', models.BigIntegerField()),
                ('latest', models.BigIntegerField()),
            ],
            options={
                'db_table': 'history_span',
                'indexes': [models.Index(fields=['topic_key', 'scale', 'earliest'], name='history_span_time')],
            },
        ),
        migrations.CreateModel(
            name='StoredChunk',
            fields=[
                ('last', models.BigIntegerField(primary_key=True, serialize=False)),
                ('first', models.BigIntegerField()),
                ('topic_key', models.CharField(max_length=200)),
                ('kind', models.SmallIntegerField(choices=[(0, 'Sent'), (1, 'Derived'), (2, 'Correction'), (3, 'Outage')])),
                ('first_received', models.BigIntegerField()),
                ('last_received', models.BigIntegerField()),
                ('count', models.IntegerField()),
                ('size', models.IntegerField()),
                ('loose', models.BooleanField()),
                ('format', models.SmallIntegerField()),
                ('summary', models.BinaryField()),
                ('messages', models.BinaryField()),
            ],
            options={
                'db_table': 'history_chunk',
                'indexes': [models.Index(fields=['topic_key', 'kind', 'last'], name='history_chunk_order'), models.Index(fields=['topic_key', 'kind', 'last_received', 'last'], name='history_chunk_received'), models.Index(condition=models.Q(('loose', True)), fields=['topic_key', 'kind', 'last'], name='history_chunk_loose')],
            },
        ),
    ]
