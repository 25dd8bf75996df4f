def read_id(text: str) -> int | None:
    """The id of a row, from an address, a form or a header. None if the database would refuse it."""
    return int(text) if text.isdecimal() and len(text) < 19 else None
