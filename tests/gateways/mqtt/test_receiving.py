"""Against a real mosquitto."""

import os
import signal
import socket
import subprocess
import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from cacher.live import Cacher
from data_collection.factories.factories import BrokerFactory, SubscriptionFactory, TopicFactory
from gateways.mqtt import connection, receiver
from gateways.mqtt.access import Access
from gateways.mqtt.address import parse_address
from gateways.mqtt.health import broker_report, health_of
from gateways.mqtt.models import Session
from gateways.mqtt.outages import mark_unheld_sessions
from gateways.mqtt.process import MqttProcess
from telemetry.bus.contract import BusUnavailableError
from telemetry.models import RejectedMessage
from tests.gateways.mqtt.certificates import make_certificate
from tests.servers.server import program
from tests.support.services import free_port

TEMP = "fleet/r7/temp"
either_protocol = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


def make_broker(address, **settings):
    return BrokerFactory(address=address, subscriptions=["fleet/{device}/temp"], **settings)


def change(row, **settings):
    for name, value in settings.items():
        setattr(row, name, value)
    row.save()


@either_protocol
def test_what_is_sent_while_tidegate_is_away_arrives_once_and_in_order(intake, mosquitto, protocol):
    intake.connect(mosquitto, protocol=protocol)
    mosquitto.publish(TEMP, *range(100))
    intake.until_value(99)
    intake.stop()
    mosquitto.publish(TEMP, *range(100, 3000))
    mosquitto.restart()
    intake.start()
    intake.until_value(2999)

    assert intake.messages == [("/fleet/temp", {"value": n, "device": "r7"}) for n in range(3000)]


@either_protocol
def test_nothing_is_acknowledged_before_it_is_on_the_bus(intake, mosquitto, monkeypatch, protocol):
    def refuse(entries):
        raise BusUnavailableError("The disk is full.")

    broker = intake.connect(mosquitto, protocol=protocol)
    with monkeypatch.context() as patch:
        patch.setattr(receiver, "publish_entries", refuse)
        mosquitto.publish(TEMP, *range(50), retain=True)
        assert "The disk is full." in intake.until_state(broker, "failing")
        assert intake.cut_off == ["/fleet/temp"]
        intake.stop()
    intake.start()
    intake.until_value(49)

    assert intake.values == list(range(50))


def test_a_bus_that_comes_back_gets_each_message_once(intake, mosquitto, monkeypatch):
    def refuse(entries):
        raise BusUnavailableError("Away.")

    broker = intake.connect(mosquitto)
    with monkeypatch.context() as patch:
        patch.setattr(receiver, "publish_entries", refuse)
        mosquitto.publish(TEMP, *range(3000))
        intake.until_state(broker, "failing")
    intake.until_value(2999)
    intake.until_state(broker, "connected")

    assert (intake.values, intake.cut_off) == (list(range(3000)), [])


@either_protocol
@pytest.mark.parametrize("qos", [pytest.param(0, marks=pytest.mark.long), 1])
def test_a_retained_message_is_news_once(intake, mosquitto, protocol, qos):
    def settle(marker):
        intake.until_state(broker, "connected")
        mosquitto.publish("fleet/marker/temp", marker)
        intake.until_value(marker)

    mosquitto.publish(TEMP, "on", qos=qos, retain=True)
    broker = intake.connect(mosquitto, protocol=protocol)
    mosquitto.publish(TEMP, "off", "off", qos=qos, retain=True)
    settle(1)
    intake.stop()
    intake.start()
    settle(2)
    intake.stop()
    mosquitto.publish(TEMP, "on", qos=qos, retain=True)
    intake.start()
    settle(3)
    mosquitto.stop()
    intake.until_state(broker, "failing")
    mosquitto.start()
    settle(4)

    assert intake.values == ["on", "off", "off", 1, 2, "on", 3, 4]


def test_a_bad_message_is_listed_and_its_neighbours_are_taken(intake, mosquitto):
    intake.connect(mosquitto)
    mosquitto.publish(TEMP, 1, '{"temp": ', 2)
    intake.until_value(2)
    cacher = Cacher()
    assert cacher.start() and cacher.step()
    cacher.close()

    rejected = RejectedMessage.objects.get()
    assert (rejected.topic, rejected.payload, intake.values) == ("/fleet/temp", '{"temp": ', [1, 2])
    assert "not JSON" in rejected.reason and TEMP in rejected.reason


def test_an_odd_property_holds_nothing_up(intake, mosquitto):
    intake.connect(mosquitto)
    with_byte_order_mark = "\ufeffsite" + "." * 200
    mosquitto.client_options = ["-V", "5", "-D", "publish", "user-property", with_byte_order_mark, "Oslo"]
    mosquitto.publish(TEMP, 1)
    mosquitto.publish(TEMP, 2, qos=0)
    mosquitto.client_options = []
    mosquitto.publish(TEMP, 3)
    intake.until_value(3)

    assert (intake.values, intake.entries("outage")) == ([1, 2, 3], [])


@either_protocol
def test_a_session_that_another_client_left_with_qos_2_is_taken_over(intake, mosquitto, protocol):
    command = [program("mosquitto_sub"), "-h", "127.0.0.1", "-p", str(mosquitto.port), "-t", "fleet/+/temp"]
    subprocess.run([*command, "-i", "gate", "-c", "-q", "2", "-E"], check=True, timeout=20)
    mosquitto.publish(TEMP, *range(50), qos=2)
    intake.connect(mosquitto, client_id="gate", protocol=protocol)
    mosquitto.publish(TEMP, 50)
    intake.until_value(50)

    assert (intake.values, intake.entries("outage")) == (list(range(51)), [])


def test_changes_apply_with_no_restart(intake, mosquitto):
    broker = intake.connect(mosquitto)
    TopicFactory(name="/doors", device_field="truck")
    broker.subscriptions.get().delete()
    SubscriptionFactory(broker=broker, filter="door/{device}", topic="doors")
    intake.until(lambda: Session.objects.get().subscribed == ["door/+"])
    mosquitto.publish(TEMP, 1)
    mosquitto.publish("door/t1", "open")
    intake.until_value("open")

    assert intake.messages == [("/doors", {"value": "open", "truck": "t1"})]
    assert intake.entries("outage") == []


def test_a_filter_that_was_removed_while_tidegate_was_away_is_dropped_at_the_broker(intake, mosquitto):
    mosquitto.settings.append("log_type unsubscribe")
    mosquitto.restart()
    broker = intake.connect(mosquitto)
    intake.stop()
    broker.subscriptions.get().delete()
    intake.start()
    intake.until_state(broker, "connected")

    assert "fleet/+/temp" in (mosquitto.folder / "server.log").read_text()


def test_an_unreachable_broker_names_the_cause_and_cuts_off_its_own_topics_only(intake, mosquitto):
    away = BrokerFactory(name="Yard", address=f"127.0.0.1:{free_port()}", subscriptions=["yard/{device}/#"])
    intake.connect(mosquitto)
    problem = intake.until_state(away, "failing")
    mosquitto.publish(TEMP, 1)
    intake.until_value(1)

    assert "Connection refused" in problem and away.address in problem
    assert broker_report() == (False, f'Broker "Yard": {problem}')
    assert intake.cut_off == ["/yard", "/yard/*"]


@pytest.mark.parametrize("remedy", ["delete", "switch off", "move", "unsubscribe"])
def test_no_outage_stays_open(intake, mosquitto, remedy):
    broker = make_broker(f"127.0.0.1:{free_port()}")
    intake.until(lambda: intake.cut_off)
    {
        "delete": broker.delete,
        "switch off": lambda: change(broker, is_active=False),
        "move": lambda: change(broker, address=mosquitto.address),
        "unsubscribe": broker.subscriptions.all().delete,
    }[remedy]()

    intake.until(lambda: not intake.cut_off and Session.objects.count() == (remedy != "delete"))


def test_the_worker_marks_the_outage_of_a_dead_process_and_ends_it_with_the_broker(intake):
    broker = make_broker("localhost")
    Session.objects.update(holder="elsewhere")
    mark_unheld_sessions()
    assert intake.cut_off == []

    Session.objects.update(beat=timezone.now() - timedelta(seconds=9))
    mark_unheld_sessions()
    assert intake.cut_off == ["/fleet/temp"]
    assert "is not running" in health_of(broker).problem

    Session.objects.update(marked=None)  # as after a crash between publishing the mark and noting it
    broker.delete()
    mark_unheld_sessions()
    mark_unheld_sessions()
    assert (intake.cut_off, Session.objects.count()) == ([], 0)


def test_a_second_process_stands_by_until_the_first_stops(intake, mosquitto):
    broker, first = intake.connect(mosquitto), intake.process
    intake.process = MqttProcess()
    intake.process.step()
    assert sum(isinstance(thread, receiver.Receiver) for thread in threading.enumerate()) == 1

    first.close()
    assert intake.cut_off == ["/fleet/temp"]
    mosquitto.publish(TEMP, 1)
    intake.until_state(broker, "connected")
    intake.until_value(1)
    assert (intake.values, intake.cut_off) == ([1], [])


def test_a_process_that_has_lost_its_lease_lets_go(intake, mosquitto):
    intake.connect(mosquitto)
    Session.objects.update(holder="elsewhere")

    intake.until(lambda: not any(isinstance(thread, receiver.Receiver) for thread in threading.enumerate()))


@either_protocol
def test_a_wrong_password_is_named_and_not_shown(intake, mosquitto, monkeypatch, caplog, protocol):
    mosquitto.require_login("gate", "right one")
    broker = make_broker(mosquitto.address, username="gate", password="hunter2", protocol=protocol)
    assert "Check the username and the password" in intake.until_state(broker, "failing")

    change(broker, password="${TIDEGATE_SECRET_DEPOT}")
    intake.until(
        lambda: "TIDEGATE_SECRET_DEPOT is not set where `tidegate mqtt`" in health_of(broker).problem
    )
    monkeypatch.setenv("TIDEGATE_SECRET_DEPOT", "right one")
    intake.until_state(broker, "connected")
    assert "Not authorized" in caplog.text and "hunter2" not in caplog.text


def test_tls_checks_the_broker_and_identifies_tidegate(intake, mosquitto, tmp_path):
    def fails_with(cause, **settings):
        change(broker, **settings)
        intake.until(lambda: cause in health_of(broker).problem)

    (server, server_key), (client, client_key) = (make_certificate(tmp_path, name) for name in ("a", "b"))
    port = free_port()
    mosquitto.settings += [f"listener {port} 127.0.0.1", f"certfile {server}", f"keyfile {server_key}"]
    mosquitto.settings += [f"cafile {client}", "require_certificate true"]
    mosquitto.restart()
    broker = make_broker(f"mqtt://localhost:{port}")

    fails_with("If it uses TLS, write mqtts://")
    fails_with("Does this port use TLS?", address=f"mqtts://localhost:{mosquitto.port}")
    fails_with("certificate is not trusted", address=f"mqtts://localhost:{port}")
    fails_with("mismatch", address=f"mqtts://127.0.0.1:{port}", ca_certificate=server.read_text())
    fails_with("may want a client certificate", address=f"mqtts://localhost:{port}")
    change(broker, client_certificate=client.read_text(), client_key=client_key.read_text())
    intake.until_state(broker, "connected")
    mosquitto.publish(TEMP, *range(200))
    intake.until_value(199)
    assert intake.values == list(range(200))


def test_a_name_that_leads_to_a_link_local_address_is_not_connected_to(intake, monkeypatch):
    broker, attempts = make_broker("broker.example.org"), []
    found = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("169.254.0.7", 1883))]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **options: [] if "flags" in options else found)
    monkeypatch.setattr(socket, "create_connection", lambda *where, **_: attempts.append(where))

    assert "link-local" in intake.until_state(broker, "failing")
    assert attempts == []


def test_a_name_with_a_link_local_address_beside_its_own_is_reached(intake, mosquitto, monkeypatch):
    def connect_to_loopback_only(where, timeout):
        attempts.append(where[0])
        connected = socket.socket()
        connected.connect(("127.0.0.1", where[1]))
        return connected

    broker, attempts = make_broker(f"broker.local:{mosquitto.port}"), []
    found = [(0, 0, 0, "", (address, 0)) for address in ("fe80::1", "127.0.0.1")]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **options: [] if "flags" in options else found)
    monkeypatch.setattr(socket, "create_connection", connect_to_loopback_only)

    intake.until_state(broker, "connected")
    assert attempts == ["127.0.0.1"]


def test_a_broker_that_cannot_keep_messages_is_pointed_out(intake, mosquitto, caplog):
    broker = intake.connect(mosquitto)
    assert health_of(broker).problem == ""
    mosquitto.settings.append("max_qos 0")
    mosquitto.wipe()

    intake.until(lambda: "only QoS 0" in health_of(broker).problem)
    assert "no longer had Tidegate's session" in caplog.text and intake.cut_off == []


def test_a_quiet_connection_is_an_outage_before_it_is_given_up(intake, mosquitto, monkeypatch):
    monkeypatch.setattr(receiver, "PING_SECONDS", 0.05)
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 0.2)
    broker = intake.connect(mosquitto)
    mosquitto.process.send_signal(signal.SIGSTOP)
    try:
        intake.until(lambda: intake.cut_off == ["/fleet/temp"])
        assert "late with its answer" in health_of(broker).problem
    finally:
        mosquitto.process.send_signal(signal.SIGCONT)
    mosquitto.publish(TEMP, 1)
    intake.until(lambda: intake.values == [1] and not intake.cut_off)

    assert (mosquitto.folder / "server.log").read_text().count(f"as {broker.session.name}") == 1


def test_a_link_that_has_been_slow_is_given_longer(mosquitto, monkeypatch):
    def is_overdue_after(seconds):
        mosquitto.process.send_signal(signal.SIGSTOP)
        os.waitpid(mosquitto.process.pid, os.WUNTRACED)
        link.ping()
        clock.now += seconds
        link.read()
        is_overdue = link.is_overdue
        mosquitto.process.send_signal(signal.SIGCONT)
        assert connection.wait_for_any([link], 10) and link.read() == [] and not link.is_overdue
        return is_overdue

    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(connection, "time", clock)
    link = connection.Connection(Access(parse_address(mosquitto.address), client_id="gate"))
    link.open()

    assert [is_overdue_after(seconds) for seconds in (1, 3.5, 3.5, 8)] == [False, True, False, True]
    link.close()


def serve_once(listener, *answers):
    """Gives each answer to the next packet, and then says no more."""
    peer, _ = listener.accept()
    with peer:
        for answer in answers:
            peer.recv(1000)
            peer.sendall(answer)
        while peer.recv(1000):
            pass


def test_a_refused_filter_is_shown_and_a_broker_that_falls_silent_is_noticed(intake, monkeypatch):
    monkeypatch.setattr(connection, "GIVE_UP_SECONDS", 0.5)
    monkeypatch.setattr(receiver, "FIRST_RETRY", 0.1)
    accepted, refused = b"\x20\x02\x00\x00", b"\x90\x03\x00\x01\x80"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_once, args=[listener, accepted, refused], daemon=True).start()
        broker = make_broker(f"127.0.0.1:{listener.getsockname()[1]}", protocol="3.1.1")

        assert 'refused "fleet/+/temp"' in intake.until_state(broker, "failing")
        assert intake.cut_off == ["/fleet/temp"]
        intake.until(lambda: "stopped answering" in health_of(broker).problem)
