"""How long a topic's history, or a type's events, may be kept. Rules files check it with no database."""

from infrastructure.errors import InputError
from infrastructure.times import MINUTE, parse_duration


def check_retention(text: str) -> None:
    """A bare number is seconds elsewhere. Here, a 0 meant as "never" or a 30 meant as days would delete all."""
    try:
        if text and (not str(text).strip()[-1:].isalpha() or parse_duration(text) < MINUTE):
            raise InputError(
                "A retention has a unit, as in 90d, and is at least 1m. "
                'To keep everything, leave it empty, or write "forever" in a rules file.'
            )
    except InputError as mistake:
        raise mistake.under("retention") from None
