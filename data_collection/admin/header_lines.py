from infrastructure.errors import InputError


def read_header_lines(text: str) -> dict[str, str]:
    """Headers as they are typed into a form, one on each line."""
    lines = [line.partition(":") for line in text.splitlines() if line.strip()]
    if not all(colon for _, colon, _ in lines):
        raise InputError("Write each header as Name: value.")
    return {name.strip(): value.strip() for name, _, value in lines}
