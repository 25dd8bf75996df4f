from django.db import models


class Kind(models.IntegerChoices):
    SENT = 0  # came from outside; the only kind that retention removes
    DERIVED = 1  # stream rows and events
    CORRECTION = 2  # of stream rows; never replayed
    OUTAGE = 3


class StoredChunk(models.Model):
    """Messages of one topic and kind. Among those, no two chunks' ranges of sequence numbers overlap."""

    last = models.BigIntegerField(primary_key=True)  # sequence number
    first = models.BigIntegerField()
    topic_key = models.CharField(max_length=200)
    kind = models.SmallIntegerField(choices=Kind)
    first_received = models.BigIntegerField()
    last_received = models.BigIntegerField()
    count = models.IntegerField()
    size = models.IntegerField()  # of the payloads, before compression
    loose = models.BooleanField()  # compaction may still join it to its neighbours, or turn it into Parquet
    format = models.SmallIntegerField()
    summary = models.BinaryField()
    messages = models.BinaryField()  # empty if they are in Parquet, in its blocks

    class Meta:
        db_table = "history_chunk"
        indexes = [
            models.Index(fields=["topic_key", "kind", "last"], name="history_chunk_order"),
            models.Index(
                fields=["topic_key", "kind", "last_received", "last"], name="history_chunk_received"
            ),
            models.Index(
                fields=["topic_key", "kind", "last"],
                condition=models.Q(loose=True),
                name="history_chunk_loose",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.count} messages of {self.topic_key}"


class Block(models.Model):
    """Some of a chunk's messages, and the bounds by which a query passes over them.

    A chunk in Parquet keeps its messages here. For one in JSON, a block only names a stretch of their times.
    """

    id = models.BigAutoField(primary_key=True)
    chunk = models.BigIntegerField(db_index=True)  # its `last`
    topic_key = models.CharField(max_length=200)
    earliest = models.BigIntegerField()
    latest = models.BigIntegerField()
    count = models.IntegerField()  # about, as is the size of the payloads as JSON
    size = models.IntegerField()
    may_repeat = models.BooleanField()  # a point of its own chunk; or it holds corrections
    device_field = models.CharField(max_length=200, null=True)
    first_device = models.BinaryField(null=True)  # bytes, since a database may sort text in another order
    last_device = models.BinaryField(null=True)
    columns = models.BinaryField(null=True)  # their names, one on each line
    parquet = models.BinaryField(null=True)

    class Meta:
        db_table = "history_block"
        indexes = [
            models.Index(
                fields=["topic_key", "latest", "earliest", "device_field", "first_device", "last_device"],
                name="history_block_bounds",
            )
        ]

    def __str__(self) -> str:
        return f"{self.topic_key} from {self.earliest} to {self.latest}"


class Hold(models.Model):
    """A stretch of history that retention spares."""

    id = models.BigAutoField(primary_key=True)
    name = models.CharField(max_length=200, db_index=True)
    topic_key = models.CharField(max_length=200)  # empty for all
    start = models.BigIntegerField()
    end = models.BigIntegerField()

    class Meta:
        db_table = "history_hold"

    def __str__(self) -> str:
        return self.name


class StoredCatalog(models.Model):
    """The fields and series in a topic's chunks, up to a sequence number."""

    topic_key = models.CharField(max_length=200, primary_key=True)
    through = models.BigIntegerField()
    oldest = models.BigIntegerField()  # the `received` of the entry that retention would remove first
    format = models.SmallIntegerField()
    entries = models.BinaryField()

    class Meta:
        db_table = "history_catalog"

    def __str__(self) -> str:
        return self.topic_key
