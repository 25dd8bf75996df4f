import time
from datetime import timedelta

import pytest

from gateways.mqtt.models import Session
from infrastructure.lease import Holder, Lease, LeaseLostError
from infrastructure.outbox.models import Lane
from infrastructure.times import HOUR
from streams.models import Stream

pytestmark = pytest.mark.django_db
STATEMENT = "CREATE STREAM a INTO db..b ON SELECT mean(v) FROM db..c GROUP BY time(1m)"


@pytest.fixture(params=["datetime", "nanoseconds"])
def timed(request):
    """Makes leases on one row, of so many hours."""
    if request.param == "datetime":
        Lane.objects.create(id="a")
        return lambda hours: Lease(Lane.objects.all(), timedelta(hours=hours))
    Stream.objects.create(name="a", statement=STATEMENT)
    return lambda hours: Lease(Stream.objects.all(), hours * HOUR)


def test_a_timed_lease_keeps_others_out(timed):
    first, second = timed(1), timed(1)
    assert first.take()
    assert not second.take()
    assert not second.write(last_error="second")
    first.renew(last_error="first")
    assert not first.is_running_out()
    assert first.write(last_error="renewed")


def test_one_that_ran_out_is_taken_over_and_fenced_off(timed):
    first, second = timed(0), timed(1)
    assert first.take()
    time.sleep(0.001)
    assert second.take()
    assert not first.write(last_error="late")
    with pytest.raises(LeaseLostError):
        first.renew(last_error="late")
    assert second.write(last_error="in time")


def test_a_dead_holder_is_replaced_at_once_in_every_row(settings, tmp_path):
    settings.TIDEGATE_HOME = tmp_path
    old, new, rival = Holder("f"), Holder("f"), Holder("f")
    rows = [Session.objects.filter(pk=Session.objects.create(holder=old.name).pk) for _ in range(2)]
    assert not new.may_replace(old.name, is_lapsed=False)
    assert new.may_replace(old.name, is_lapsed=True)
    old._life.close()  # as its death would
    for row in rows:
        assert new.may_replace(old.name, is_lapsed=False)
        assert new.take_over(row, old.name)
        assert not rival.take_over(row, old.name)
    assert not old.write(rows[0], problem="late")
    assert new.write(rows[0], problem="in time")
    new.close()
    rival.close()
    assert not list((tmp_path / "f").iterdir())
