import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='RuleChange',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('at', models.DateTimeField(default=django.utils.timezone.now)),
                ('author', models.CharField(blank=True, max_length=200)),
                ('action', models.CharField(choices=[('added', 'Added'), ('changed', 'Changed'), ('deleted', 'Deleted')], max_length=10)),
                ('model', models.CharField(max_length=100)),
                ('rule_id', models.BigIntegerField(null=True)),
                ('name', models.TextField()),
                ('details', models.TextField(blank=True)),
            ],
            options={
                'ordering': ['-id'],
                'default_permissions': ['view'],
                'indexes': [models.Index(fields=['model', 'rule_id', 'id'], name='changes_of_a_rule')],
            },
        ),
    ]
