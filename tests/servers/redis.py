import secrets

import redis

from tests.servers.server import Server, program


class Redis(Server):
    """It saves nothing, so each restart also empties it."""

    variable = "REDIS_URL"

    def __init__(self):
        super().__init__()
        self.password = secrets.token_hex(16)
        self.url = f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def command(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", self.password]
        return [program("redis-server"), *options, "--save", ""]

    def answers(self):
        try:
            with redis.Redis.from_url(self.url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False
