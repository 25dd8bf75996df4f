from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
    ]

    operations = [
        migrations.CreateModel(
            name='LoginAttempt',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('username', models.CharField(max_length=150)),
                ('address', models.CharField(max_length=64)),
                ('time', models.DateTimeField(auto_now_add=True, db_index=True)),
            ],
            options={
                'default_permissions': (),
            },
        ),
        migrations.CreateModel(
            name='Token',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(help_text='Who or what uses it.', max_length=100)),
                ('scope', models.CharField(choices=[('publish', 'publish'), ('read', 'read'), ('admin', 'admin')], default='publish', help_text='publish: sends messages. read: reads everything. admin: both, and makes changes.', max_length=10)),
                ('starts_with', models.CharField(editable=False, max_length=10)),
                ('digest', models.CharField(editable=False, max_length=64, unique=True)),
                ('created', models.DateTimeField(auto_now_add=True)),
                ('last_used', models.DateTimeField(editable=False, null=True)),
            ],
            options={
                'verbose_name': 'API token',
                'permissions': [('publish_messages', 'Can publish messages'), ('read_data', 'Can read messages, queries and metrics'), ('change_rules', 'Can change rules by statement')],
            },
        ),
    ]
