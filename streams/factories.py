"""A factory-boy factory. It makes a valid stream with no arguments, and validates as the admin does."""

import factory
from factory.django import DjangoModelFactory

from streams.language.spelling import quote
from streams.models import Stream


class StreamFactory(DjangoModelFactory):
    """Give a whole `statement`, or any of its parts."""

    class Meta:
        model = Stream

    class Params:
        select = "mean(v)"
        group_by = "time(1m)"

    name = factory.Sequence(lambda n: f"stream_{n}")
    source = "/readings"
    target = factory.LazyAttribute(lambda stream: f"/rollups/{stream.name}")
    statement = factory.LazyAttribute(
        lambda stream: (
            f"CREATE STREAM {quote(stream.name)} INTO {quote(stream.target)} "
            f"ON SELECT {stream.select} FROM {quote(stream.source)} GROUP BY {stream.group_by}"
        )
    )
