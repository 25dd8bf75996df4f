import threading
import time

import pytest

from tests.faults import traffic

TOPIC, BATCH = "/fleet/status", 50


@pytest.mark.faults
@pytest.mark.long
@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.cluster)])
def test_every_accepted_message_gives_its_events_once_after_a_restore(system, elsewhere, request, database):
    if database == "postgres":
        for each in (system, elsewhere):
            each.environment["DATABASE_URL"] = request.getfixturevalue("own_postgres").new_database()
    traffic.apply(system, {"triggers": traffic.triggers_on(TOPIC)})
    elsewhere.token = system.token
    system.up()
    messages, accepted, stop = traffic.messages(100_000, 1), [0], threading.Event()

    def send(to, start):
        traffic.publish_until_accepted(to, TOPIC, messages[start : start + BATCH], str(start))

    def keep_sending():
        while not stop.is_set() and accepted[-1] < len(messages):
            send(system, accepted[-1])
            accepted.append(accepted[-1] + BATCH)
            time.sleep(0.02)

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        traffic.wait_for_count(system, TOPIC, 2000)
        before = accepted[-1]
        system.run("backup", system.folder / "b.zip")
    finally:
        stop.set()
        sender.join()
    system.kill_all()
    assert accepted[-1] > before

    elsewhere.run("restore", system.folder / "b.zip")
    elsewhere.up()
    traffic.wait_for_count(elsewhere, TOPIC, before)
    # Those accepted during the backup may be in it. Their keys tell.
    # It ends on a full round of devices, or a backtest's clock would fire the holds of the rest.
    sent = messages[: (accepted[-1] // traffic.DEVICES + 1) * traffic.DEVICES]
    for start in range(before, len(sent), BATCH):
        send(elsewhere, start)
    traffic.wait_for_count(elsewhere, TOPIC, len(sent))

    expected = traffic.undisturbed_events(elsewhere, TOPIC, sent)
    assert expected.total() > 50
    assert traffic.recorded_events(elsewhere) == expected
    assert traffic.messages_counted(elsewhere, TOPIC) == len(sent)
    assert "standing by" not in elsewhere.output
