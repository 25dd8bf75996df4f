from data_collection.factories.factories import ScheduleFactory
from infrastructure.times import MINUTE, to_datetime
from tests.workbench.explain.test_saved_tests import ask, events_of
from tests.workbench.replay.past import at


def test_a_schedule_is_given_as_the_reason_and_goes_into_the_saved_test(past, admin_client):
    opens = to_datetime(at(0) + 3 * MINUTE)
    ScheduleFactory(name="office", times=[f"{opens:%H:%M}-{to_datetime(at(0) + 60 * MINUTE):%H:%M}"])
    past.trigger('volts < 11 and during("office")', fire="once", levels={"critical": "volts < 10"})
    past.volts({0: 12, 10: 9, 20: 9, 200: 9})
    assert "during(&quot;office&quot;)</code> was false" in ask(admin_client, 20).text
    [event] = events_of(ask(admin_client, 200, test=1).text)
    assert (to_datetime(event.fired), event.level) == (opens.replace(second=0, microsecond=0), "critical")
