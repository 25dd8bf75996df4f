"""How a process learns that the one that started it has died, even by kill -9: a pipe between them closes."""

import os
import signal
import threading
import time

GRACE_SECONDS = 8.0


def stop_when_closed(descriptor: int) -> None:
    def watch() -> None:
        os.read(descriptor, 1)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, name="parent watch", daemon=True).start()
