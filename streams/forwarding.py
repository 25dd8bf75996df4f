"""Putting a stream's rows in the outbox, as line protocol."""

from collections.abc import Iterable
from itertools import islice

from infrastructure.outbox.models import Delivery
from infrastructure.outbox.queue import enqueue
from streams.effects import Row
from streams.forward_target import write_url
from streams.measurements import measurement_name
from streams.models import Stream
from telemetry.line_protocol.writing import to_line

KIND = "influxdb"
LINES_IN_A_DELIVERY = 1_000


def forward(stream: Stream, rows: Iterable[Row]) -> None:
    """A delivery only points at the credentials, so that they are stored in one place."""
    if not stream.forward_url:
        return
    url = write_url(stream.forward_url, stream.target)
    counts = {column.name for column in stream.to_rule().columns if column.function == "count"}
    lines = (_line(row, counts) for row in rows if _may_leave(row))
    while some := list(islice(lines, LINES_IN_A_DELIVERY)):
        delivery = Delivery(
            kind=KIND,
            destination=url,
            address=address_of(stream),
            source=stream.name,
            options={"stream": stream.pk, "target": stream.target},
        )
        delivery.payload = some
        enqueue([delivery])


def address_of(stream: Stream) -> str:
    """One lane, so that rows keep their order when the URL changes."""
    return f"stream {stream.pk}"


def _may_leave(row: Row) -> bool:
    if all(value is None for value in row.fields.values()):  # a row's removal, which no line can say
        return False
    return not row.origin or not row.origin.simulated or row.origin.deliver


def _line(row: Row, counts: set[str]) -> str:
    # InfluxDB refuses a field whose type changes, and JSON's 20 and 20.5 are the same kind of reading.
    fields = {
        name: float(value) if type(value) is int and name not in counts else value
        for name, value in row.fields.items()
    }
    return to_line(measurement_name(row.topic).measurement.lstrip("/"), row.tags, fields, row.time)
