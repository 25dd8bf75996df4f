"""The body of a request that brings messages, perhaps gzipped."""

import gzip
import io
import zlib

from django.http import HttpRequest

from infrastructure.errors import InputError
from telemetry.payloads import TooLargeError

LARGEST_BODY = 32 * 2**20  # both as sent and unpacked


class BodyTooLargeError(TooLargeError):
    def __init__(self) -> None:
        super().__init__(f"is larger than {LARGEST_BODY >> 20} MB")


def read_body(request: HttpRequest) -> bytes:
    """`config.uploads` has seen to it that the body is whole, and has put its length in the request."""
    if int(request.META.get("CONTENT_LENGTH") or 0) > LARGEST_BODY:
        raise BodyTooLargeError
    body = request.read()
    encoding = request.META.get("HTTP_CONTENT_ENCODING", "").lower()
    if encoding == "gzip":
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(LARGEST_BODY + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"The body is not gzip, though Content-Encoding says so: {error}.") from None
    elif encoding not in ("", "identity"):
        raise InputError("The only Content-Encoding is gzip.")
    if len(body) > LARGEST_BODY:
        raise BodyTooLargeError
    return body
