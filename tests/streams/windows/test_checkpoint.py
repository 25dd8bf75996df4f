"""Open windows as they are stored."""

from streams.windows import checkpoint
from tests.streams.windows.driver import Driver, message, point, stream

BY_HOST = 'sum(v), last(v) FROM "/m" GROUP BY time(1m), host'
# As 0.1.0 wrote them: two whole windows, one partly folded; a message more; a value sent again, and a new window.
GROUPS_IN_FORMAT_1 = [
    '[["a"],[6000000000,9000000000,-9223372036854775807,0],[[0,null,false,false,[],false,'
    '[[3,"6",[]],[3000000000,3]],{"host=a":[[4000000000,5000000000,6000000000],[[4],[5],[6]]]},'
    '{"host=a":[1000000000,3000000000]},[]]]],'
    '[["b"],[7000000000,9000000000,-9223372036854775807,0],[[0,null,false,true,[],false,'
    "[null,null],{},{},[[7000000000,[10]]]]]]",
    '[["b"],[8000000000,10000000000,-9223372036854775807,0],[[0,null,false,true,[[null,8000000000,[20]]]]]]',
    '[["a"],[61000000000,61000000000,-9223372036854775807,0],[[0,null,false,false,[["host=a",6000000000,[100]]]],'
    '[60000000000,null,false,false,[],false,[null,null],{"host=a":[[61000000000],[[7]]]},{},[]]]]',
]


def test_open_windows_in_the_first_format_carry_on():
    run = Driver(stream(BY_HOST))
    run.stored = {
        f"ff2beb0a4e6d43ff/{number}": f'{{"format":1,"forgotten_to":-9223372036854775807,"groups":[{groups}]}}'
        for number, groups in enumerate(GROUPS_IN_FORMAT_1)
    }
    run.restart()
    run.feed(point(62, 5, {"host": "a"}, v=1005), message(62, 2, host="b", v=3))
    run.restart()
    assert run.finish() == [
        (0, "a", {"sum_v": 1115, "last_v": 100}),
        (0, "b", {"sum_v": 33, "last_v": 20}),
        (60, "a", {"sum_v": 7, "last_v": 7}),
    ]


def test_a_commit_writes_one_record_however_many_groups_it_touched():
    run = Driver(stream(BY_HOST))
    for time in (1, 2):
        run.feed(*(message(time, time, host=host, v=time) for host in range(500)))
    assert len(run.written) == 1
    run.restart()
    assert [row[2] for row in run.finish()] == [{"sum_v": 3, "last_v": 2}] * 500


def test_the_records_do_not_pile_up_through_restarts(monkeypatch):
    monkeypatch.setattr(checkpoint, "SPARE_WEIGHT", 200)
    run = Driver(stream(BY_HOST))
    for time in range(0, 3000, 30):
        run.feed(message(time, time, host="a", v=1))
        run.restart()
        assert len(run.stored) < 10
