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
    loose = models.BooleanField()  # compaction may still join it to its neighbours
    format = models.SmallIntegerField()
    summary = models.BinaryField()
    messages = models.BinaryField()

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


class Span(models.Model):
    """A stretch of message time in which a chunk has messages."""

    pk = models.CompositePrimaryKey("last", "earliest")
    last = models.BigIntegerField()  # these five are the chunk's
    first = models.BigIntegerField()
    topic_key = models.CharField(max_length=200)
    kind = models.SmallIntegerField(choices=Kind)
    size = models.IntegerField()
    scale = models.SmallIntegerField()
    earliest = models.BigIntegerField()
    latest = models.BigIntegerField()

    class Meta:
        db_table = "history_span"
        indexes = [models.Index(fields=["topic_key", "scale", "earliest"], name="history_span_time")]

    def __str__(self) -> str:
        return f"{self.topic_key} from {self.earliest} to {self.latest}"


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
