"""Two people may have one event's page open. Neither's note is lost when the other saves."""


def merged_note(stored: str, shown: str, typed: str) -> str:
    """`shown` is the note that the page was loaded with, and `typed` the one that it sent back."""
    shown, typed, now = (text.replace("\r\n", "\n").strip() for text in (shown, typed, stored))
    if typed in (shown, now):
        return stored
    return typed if now == shown else f"{now}\n\n{typed}".strip()
