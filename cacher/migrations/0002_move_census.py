from django.db import migrations


class Migration(migrations.Migration):
    """The cacher counts anew at each start, into telemetry's Census."""

    dependencies = [("cacher", "0001_initial"), ("telemetry", "0002_census")]

    operations = [migrations.RunSQL("DELETE FROM cacher_staterecord WHERE section = 'census'", "")]
