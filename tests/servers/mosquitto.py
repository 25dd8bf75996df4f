import getpass
import signal
import socket
import subprocess

from tests.servers.server import Server, program


class Mosquitto(Server):
    """It saves its sessions when it is stopped. `settings` are further lines of its configuration."""

    stop_signal = signal.SIGTERM

    def __init__(self, *settings):
        super().__init__()
        self.settings = ["allow_anonymous true", *settings]
        self.address = f"mqtt://127.0.0.1:{self.port}"
        self.client_options = []

    def command(self):
        (self.folder / "data").mkdir(exist_ok=True)
        lines = [f"user {getpass.getuser()}", "persistence true", f"persistence_location {self.folder}/data/"]
        lines += ["max_queued_messages 1000000", f"listener {self.port} 127.0.0.1", *self.settings]
        (self.folder / "mosquitto.conf").write_text("\n".join([*lines, ""]))
        return [program("mosquitto", ["/usr/sbin"]), "-c", "mosquitto.conf"]

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def require_login(self, username, password):
        subprocess.run(
            [program("mosquitto_passwd"), "-c", "-b", self.folder / "users", username, password], check=True
        )
        self.settings[0] = f"allow_anonymous false\npassword_file {self.folder}/users"
        self.client_options = ["-u", username, "-P", password]
        self.restart()

    def publish(self, topic, *payloads, qos=1, retain=False):
        """With QoS 1, it returns once the broker has acknowledged them all."""
        command = [program("mosquitto_pub"), "-h", "127.0.0.1", "-p", str(self.port), *self.client_options]
        command += ["-t", topic, "-q", str(qos), *(["-r"] if retain else [])]
        how = ["-m", str(payloads[0])] if len(payloads) == 1 else ["-l"]
        lines = "".join(f"{payload}\n" for payload in payloads)
        subprocess.run([*command, *how], input=lines, text=True, check=True, timeout=120)
