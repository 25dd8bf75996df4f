from django.db import migrations, models

import telemetry.models.durations


class Migration(migrations.Migration):
    dependencies = [
        ("data_collection", "0004_event_deletion"),
    ]

    operations = [
        migrations.AddField(
            model_name="trigger",
            name="expect",
            field=models.TextField(
                blank=True, help_text="What must follow the condition in time, or else it fires."
            ),
        ),
        migrations.AddField(
            model_name="trigger",
            name="match",
            field=models.JSONField(
                blank=True,
                default=list,
                help_text='Two variables that pair an answer with its wait: ["sent", "answered"].',
            ),
        ),
        migrations.AddField(
            model_name="trigger",
            name="per",
            field=models.CharField(
                blank=True,
                help_text="An attribute. Fleet functions cover the devices that share it.",
                max_length=200,
            ),
        ),
        migrations.AlterField(
            model_name="trigger",
            name="count",
            field=models.IntegerField(
                blank=True, help_text="Fires on this many true evaluations.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="trigger",
            name="fire",
            field=models.CharField(
                blank=True,
                choices=[
                    ("every", "every: at each true evaluation"),
                    ("once", "once: one event per episode"),
                ],
                help_text="Unset: once if it has a hold, clear, clear hold, silence or window, and otherwise every.",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="trigger",
            name="within",
            field=telemetry.models.durations.DurationTextField(
                blank=True,
                help_text="The time for the count, or for what is expected, such as 10m.",
                max_length=50,
            ),
        ),
    ]
