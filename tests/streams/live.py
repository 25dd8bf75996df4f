"""A cacher and a worker in the test's own process. Import `live` to use it. Times are in seconds."""

import pytest

from cacher.live import Cacher
from infrastructure.times import SECOND
from streams.jobs import JOBS
from streams.models import OwedCorrection
from telemetry.bus.intake import publish_entries
from telemetry.history.reading import read_messages
from telemetry.line_protocol.entries import entries_of
from telemetry.line_protocol.parsing import parse_lines


class Live:
    def __init__(self):
        self.cacher = Cacher()
        assert self.cacher.start()

    def write(self, *lines, database="db"):
        publish_entries(entries_of(parse_lines("\n".join(lines).encode(), database, "s")))
        self.read_bus()

    def read_bus(self):
        while self.cacher.step():
            pass

    def correct(self):
        (job,) = JOBS
        for _ in range(20):
            for key in sorted(job.due(), reverse=True):  # readers first, which have to wait their turn
                job.run(key)
        assert not OwedCorrection.objects.exists()

    def rows(self, topic="/db/out"):
        return [(row.time // SECOND, row.payload) for row in read_messages(topic)]


@pytest.fixture
def live(db):
    live = Live()
    yield live
    live.cacher.close()
