from generators.factories import GeneratorFactory
from generators.live import keyed_tables
from tests.generators.support import feldera_sql


def listed(api, generator, what):
    return api.get(f"/api/generators/{generator.pk}/{what}").json()["results"]


def test_the_price_table_keeps_nine_keys_and_its_changes_add_up_to_it(live, api, shared):
    generator = GeneratorFactory(config={"sql": feldera_sql(shared), "seed": 1}, autostart=True)
    live.settle()
    live.settle("50s")
    messages = live.heard("/price")
    table = [one["row"] for one in listed(api, generator, "table/?table=PRICE")]
    assert len(messages) == 54 and len(table) == 9
    assert table == list({(row["part"], row["vendor"]): row for row in messages}.values())
    rebuilt = []
    for change in listed(api, generator, "changes/?table=price&page_size=1000"):
        (rebuilt.append if change["change"] == "insert" else rebuilt.remove)(change["row"])
    assert sorted(rebuilt, key=str) == sorted(table, key=str)
    assert len(listed(api, generator, "table/?table=vendor")) == 3
    assert "vendor, part, price" in api.get(f"/api/generators/{generator.pk}/table/").json()["table"][0]


def test_a_table_and_its_changes_are_bounded_and_a_new_run_empties_them(live, api, monkeypatch):
    monkeypatch.setattr(keyed_tables, "KEYS_KEPT", 4)
    monkeypatch.setattr(keyed_tables, "CHANGES_KEPT", 2)
    config = {"topic": "/t", "columns": {"id": "INT PRIMARY KEY"}, "plan": [{"rate": 1}]}
    generator = GeneratorFactory(config=config, autostart=True)
    live.work()
    live.work("9s")
    assert [one["row"]["id"] for one in listed(api, generator, "table/")] == [6, 7, 8, 9]
    older, newer = listed(api, generator, "changes/")
    assert listed(api, generator, f"changes/?after={older['id']}") == [newer]
    generator.start(afresh=True)
    assert listed(api, generator, "table/") == listed(api, generator, "changes/") == []
