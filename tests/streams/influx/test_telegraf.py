import pytest


@pytest.mark.parametrize(
    ("agent", "path", "status"),
    [
        ("Telegraf/1.30.0 Go/1.22", "/write?db=plant", 503),
        ("Telegraf/1.30.0 Go/1.22", "/api/v2/write?bucket=plant", 401),  # on which it keeps the batch
        ("curl/8.0", "/write?db=plant", 401),
    ],
)
def test_telegraf_keeps_its_batch_while_its_token_is_wrong(client, db, agent, path, status):
    headers = {"User-Agent": agent, "Authorization": "Token wrong"}
    answer = client.post(path, "pump rpm=9", "text/plain", headers=headers)
    assert answer.status_code == status and "token is unknown" in answer.text
