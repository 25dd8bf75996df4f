"""Log lines, with credentials taken out."""

import logging
import re

_CREDENTIALS = [
    (re.compile(r"(?<![A-Za-z0-9])tg_[\w-]{20,}"), "tg_***"),
    (re.compile(r"([?&;](?:p|password|token|api_?key|secret)=)[^&\s\"']+", re.IGNORECASE), r"\1***"),
    (re.compile(r"(://[^/\s:@]*:)[^/\s]+@"), r"\1***@"),
    (re.compile(r"\b(Token|Bearer|Basic) [\w.~+/=:-]{16,}"), r"\1 ***"),
]


class RedactingFormatter(logging.Formatter):
    """Works on the finished text, so that tracebacks are covered too."""

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        for credential, mask in _CREDENTIALS:
            text = credential.sub(mask, text)
        return text
