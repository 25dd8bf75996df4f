"""The spool, and what empties it, against a stand-in for the server."""

import gzip
import socket
import sqlite3
import threading
from contextlib import closing
from functools import partial
from random import Random

import httpx
import orjson
import pytest

from infrastructure.errors import InputError
from tests.support.services import wait_until
from tests.workbench.bridge.support import attitude, bridging, heartbeat
from workbench.bridge import running, uplink
from workbench.bridge.notices import Notices
from workbench.bridge.protocol import MAX_BLOCKS, Plan, read_blocks
from workbench.bridge.selection import Selection
from workbench.bridge.spool import Spool

PLAN = Plan("1", {"_ATTITUDE": ["roll"]}, [])


def row(number):
    return b"%d %b\n" % (number, Random(number).randbytes(10_000).hex().encode())


def numbers_in(spool):
    numbers = []
    while request := spool.oldest():
        numbers += [int(line.split()[0]) for line in gzip.decompress(request.body).splitlines()]
        spool.remove(request)
    return numbers


@pytest.mark.parametrize("is_disk_full", [False, True])
def test_the_oldest_make_way_and_are_counted(tmp_path, is_disk_full):
    with closing(Spool(tmp_path / "spool", 2**30 if is_disk_full else 300_000)) as spool:
        if is_disk_full:
            spool._file.execute("PRAGMA max_page_count = 73")
        dropped = sum(spool.add(row(number), 2) for number in range(60))
    assert 250_000 < (tmp_path / "spool").stat().st_size < 310_000
    with closing(Spool(tmp_path / "spool", 300_000)) as spool:
        assert spool.count == 120 - dropped
        assert numbers_in(spool) == list(range(dropped // 2, 60)) and spool.count == 0
    assert (tmp_path / "spool").stat().st_size < 50_000


def test_a_request_has_no_more_blocks_than_the_server_remembers(tmp_path):
    with closing(Spool(tmp_path / "spool", 2**20)) as spool:
        spool._file.execute("PRAGMA synchronous = OFF")
        for _ in range(MAX_BLOCKS + 1):
            spool.add(b"a", 1)
        assert spool.oldest().messages == MAX_BLOCKS


def test_a_file_that_is_in_use_or_no_spool_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine" * 100)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE a (b)")
    with closing(Spool(tmp_path / "spool", 2**20)):
        for name, cause in {
            "spool": "another bridge",
            "notes": "not a database",
            "other": "something else",
        }.items():
            with pytest.raises(InputError, match=cause):
                Spool(tmp_path / name, 2**20)
    assert (tmp_path / "notes").read_text() == "mine" * 100


@pytest.fixture
def answers(monkeypatch):
    """To POSTs, in turn; after the last, all is accepted. `bodies` has what was posted."""

    class Answers(list):
        bodies, plan = [], httpx.Response(200, content=PLAN.to_json())

    def answer(request):
        if request.method == "GET":
            return answers.plan
        answers.bodies.append(gzip.decompress(request.content))
        return answers.pop(0) if answers else httpx.Response(202, json={"refused": []})

    monkeypatch.setattr(
        httpx, "Client", partial(httpx.Client, transport=httpx.MockTransport(answer), trust_env=False)
    )
    monkeypatch.setattr(uplink, "MAX_WAIT", 0.01)
    monkeypatch.setattr(running, "WRITE_EVERY", 0.02)
    monkeypatch.setattr(running, "RECONNECT_AFTER", 0.02)
    return (answers := Answers())


def test_only_a_refusal_that_nothing_can_mend_drops_messages(tmp_path, answers, capsys):
    answers += [*map(httpx.Response, (200, 301, 400, 401, 403, 404, 429, 503)), httpx.Response(413)]
    spool, notices, ended = Spool(tmp_path / "spool", 2**20), Notices(), threading.Event()
    spool.add(b"a", 3)
    link = uplink.Uplink(uplink.Server("http://127.0.0.1:1", "t", "r1"), spool, Selection([]), notices)
    threading.Thread(target=link.run, args=[ended], daemon=True).start()
    wait_until(lambda: not spool.count)
    ended.set()
    notices.say_dropped()
    assert answers.bodies == [b"a"] * 9 and "Dropped 3 messages that would hold up" in capsys.readouterr().err


def test_a_first_refusal_ends_the_command_and_a_later_one_does_not(tmp_path, answers):
    spool, selection = Spool(tmp_path / "spool", 2**20), Selection([])
    link = uplink.Uplink(uplink.Server("http://127.0.0.1:1", "t", ""), spool, selection, Notices())
    answers.plan = httpx.Response(403, json={"detail": "Name the robot."})
    with pytest.raises(InputError, match="403: Name the robot"):
        link.start_up()
    spool.remember(PLAN)
    link.start_up()
    assert selection.plan == PLAN


@pytest.mark.parametrize("in_order", [[], ["_ATTITUDE", "_HEARTBEAT"]])
def test_it_reconnects_and_keeps_the_order_of_joined_topics(tmp_path, answers, in_order):
    topics = {"_ATTITUDE": [], "_HEARTBEAT": []}
    answers.plan = httpx.Response(200, content=orjson.dumps(Plan("1", topics, in_order)._asdict()))

    def posted():
        return [
            tuple(turn)
            for body in answers.bodies
            for heading, _ in read_blocks(body)
            for turn in heading.topics
        ]

    with socket.create_server(("127.0.0.1", 0)) as server:
        source = f"tcp:127.0.0.1:{server.getsockname()[1]}"
        with bridging(source, "--url", "http://127.0.0.1:1", "--token", "t", "--spool", tmp_path / "spool"):
            server.accept()[0].close()
            with server.accept()[0] as vehicle:
                vehicle.sendall(heartbeat() + attitude(1) + heartbeat() + attitude(2))
                wait_until(posted)
    in_turn, apart = [("/HEARTBEAT", 1), ("/ATTITUDE", 1)] * 2, [("/HEARTBEAT", 2), ("/ATTITUDE", 2)]
    assert posted() == (in_turn if in_order else apart)
