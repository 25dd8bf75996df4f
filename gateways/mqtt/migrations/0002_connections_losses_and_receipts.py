
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mqtt", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Receipt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("session", models.CharField(max_length=23)),
                ("attempt", models.CharField(max_length=12)),
                ("serial", models.BigIntegerField()),
                ("packets", models.TextField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="broker",
            name="connections",
            field=models.PositiveSmallIntegerField(
                default=1,
                help_text="More than 1 only if the broker limits each, as AWS IoT does to 100 messages a second. "
                "They share the messages, which may then come out of order.",
            ),
        ),
        migrations.AddField(
            model_name="session",
            name="losses",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="session",
            name="opened",
            field=models.PositiveSmallIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="session",
            name="opened_as",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="session",
            name="peer",
            field=models.CharField(blank=True, max_length=100),
        ),
    ]
