"""The body of a request that brings messages: perhaps chunked, perhaps gzipped."""

import gzip
import io
import zlib

from django.http import HttpRequest

from telemetry.errors import InputError
from telemetry.payloads import TooLargeError

LARGEST_BODY = 32 * 2**20  # both as sent and unpacked


class BodyTooLargeError(TooLargeError):
    def __init__(self) -> None:
        super().__init__(f"is larger than {LARGEST_BODY >> 20} MB")


def read_body(request: HttpRequest) -> bytes:
    stated = request.META.get("CONTENT_LENGTH", "")
    if str(stated).isdecimal():
        if int(stated) > LARGEST_BODY:
            raise BodyTooLargeError
        body = request.read()
        if len(body) < int(stated):
            raise InputError("The body ends before its Content-Length. Send it again.")
    elif "chunked" in request.META.get("HTTP_TRANSFER_ENCODING", "").lower():
        body = request.META["wsgi.input"].read(LARGEST_BODY + 1)  # Django reads such a body as empty
    else:
        body = b""
    encoding = request.META.get("HTTP_CONTENT_ENCODING", "").lower()
    if encoding == "gzip" and len(body) <= LARGEST_BODY:
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(LARGEST_BODY + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"The body is not gzip, though Content-Encoding says so: {error}.") from None
    elif encoding not in ("", "identity", "gzip"):
        raise InputError("The only Content-Encoding is gzip.")
    if len(body) > LARGEST_BODY:
        raise BodyTooLargeError
    return body
