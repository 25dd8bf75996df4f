"""Keeps values from messages as text in chat services, where apprise's own escaping stops short.

It escapes a body for the format that a service declares. It leaves titles and mentions alone, and some
services that declare plain text render Markdown.
"""

import re
from collections.abc import Callable

_RENDER_MARKDOWN = {"discord", "guilded", "fluxer", "mmost", "nctalk", "stoat", "ryver", "zulip"}
_HAVE_MENTIONS = {"slack", "matrix", "tgram", "feishu", "lark", "flock", "dingtalk", "wecombot"}
_RENDER_HTML = {"opsgenie", "jira"}
_STARTS_LINK_OR_MENTION = re.compile(r"@|<|\](?=[(\[])")
# An underscore inside a word is no markup, and device names are full of them.
_STYLES = re.compile(r"[\\*~`|]|^[#>]|(?<![^\W_])_|_(?![^\W_])")


def escape_for(schemes: set[str], sends_markdown: bool) -> Callable[[str], str]:
    if schemes & _RENDER_MARKDOWN and not sends_markdown:
        return lambda text: _STYLES.sub(r"\\\g<0>", _defused(text))
    return _defused if sends_markdown or schemes & (_HAVE_MENTIONS | _RENDER_HTML) else str


def _defused(text: str) -> str:
    return _STARTS_LINK_OR_MENTION.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)
