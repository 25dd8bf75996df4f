"""For a table with a primary key: its last row per key, and its changes. They belong to the newest run."""

from django.db import models

from generators.models.ordered_json import OrderedJSONField


class TableRow(models.Model):
    generator = models.ForeignKey("Generator", models.CASCADE, related_name="table_rows", db_index=False)
    topic = models.CharField(max_length=200)
    key = models.CharField(max_length=32)  # a hash of the key's values
    row = OrderedJSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["generator", "topic", "key"], name="one_row_per_key")]
        indexes = [models.Index(fields=["generator", "topic", "id"], name="table_rows_in_order")]

    def __str__(self) -> str:
        return f"{self.topic} {self.row}"


class TableChange(models.Model):
    generator = models.ForeignKey("Generator", models.CASCADE, related_name="table_changes", db_index=False)
    topic = models.CharField(max_length=200)
    time = models.DateTimeField()
    change = models.CharField(max_length=6, choices=[("insert", "insert"), ("delete", "delete")])
    row = OrderedJSONField()

    class Meta:
        indexes = [models.Index(fields=["generator", "topic", "id"], name="table_changes_in_order")]

    def __str__(self) -> str:
        return f"{self.change} {self.row}"
