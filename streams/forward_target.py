"""The outside InfluxDB or openGemini that a stream's rows also go to."""

from base64 import b64encode
from urllib.parse import parse_qs, urlencode, urlsplit

from infrastructure.errors import InputError
from infrastructure.outbox.addresses import check_url
from infrastructure.outbox.secret_headers import PREFIX, check_headers, expand_headers, expand_secrets
from streams.language.syntax import DEFAULT_RETENTION
from streams.measurements import measurement_name


def write_url(url: str, target: str) -> str:
    """Completes a server's address with `/write`, and with the target's database unless it names one."""
    try:
        check_url(url)
    except InputError as mistake:
        # The outbox's own advice is about headers, and may repeat the URL.
        message = "Put the user and password in the credentials." if "@" in url else mistake.message
        raise InputError(message, "forward_url") from None
    parts = urlsplit(url)
    query = parse_qs(parts.query)
    if query.keys() & {"u", "p"}:
        raise InputError(
            "Everyone can see the URL. Put the user and password in the credentials.", "forward_url"
        )
    if "precision" in query:
        raise InputError("Leave the precision out: times are sent in nanoseconds.", "forward_url")
    if not query.keys() & {"db", "bucket"}:
        database, retention, _ = measurement_name(target)
        if not database:
            raise InputError("Name the database, as in http://influx:8086/write?db=rollups.", "forward_url")
        if "/api/v2/" in parts.path:  # which has no `rp`
            query["bucket"] = [database if retention == DEFAULT_RETENTION else f"{database}/{retention}"]
        else:
            query["db"] = [database]
            if retention != DEFAULT_RETENTION:
                query.setdefault("rp", [retention])
    path = parts.path.rstrip("/").removesuffix("/write") + "/write"
    return parts._replace(path=path, query=urlencode(query, doseq=True), fragment="").geturl()


def check_credentials(credentials: str) -> None:
    try:
        check_headers({"Authorization": credentials})
    except InputError:
        raise InputError(
            f"Credentials are one line of ASCII text. They may name a variable as ${{{PREFIX}NAME}}.",
            "forward_credentials",
        ) from None


def authorization(credentials: str) -> dict[str, str]:
    """InfluxDB 1.x and openGemini take `user:password`; later versions and Tidegate take a token."""
    if not credentials:
        return {}
    if ":" in (secret := expand_secrets(credentials)):
        return {"Authorization": f"Basic {b64encode(secret.encode()).decode()}"}
    return expand_headers({"Authorization": f"Token {credentials}"})
