"""OpenAPI for the endpoint that is no DRF view, and so cannot describe itself."""

_MESSAGE = {"type": "object", "additionalProperties": True}
_TEXT = {"type": "string"}
_REJECTED = {
    "type": "array",
    "items": {"type": "integer"},
    "description": "The places, from 0, of messages from new devices that there is no room for.",
}
_ACCEPTED = {
    "type": "object",
    "properties": {"accepted": {"type": "integer"}, "rejected": _REJECTED, "detail": _TEXT},
}

PLAIN_PATHS = {
    "/api/publish/{topic}": {
        "post": {
            "operationId": "publish",
            "tags": ["publish"],
            "description": "Takes one message, or many. It needs the scope `publish` or `admin`.",
            "security": [{"token": []}, {"cookieAuth": []}],
            "parameters": [
                {"name": "topic", "in": "path", "required": True, "schema": _TEXT, "example": "robot/status"},
                {
                    "name": "Idempotency-Key",
                    "in": "header",
                    "schema": _TEXT,
                    "description": "Requests with the same key take effect once.",
                },
            ],
            "requestBody": {
                "required": True,
                "content": {
                    "application/json": {
                        "schema": {"oneOf": [_MESSAGE, {"type": "array", "items": _MESSAGE}]},
                        "example": {"robot": "r2", "volts": 11.1},
                    },
                    "application/x-ndjson": {"schema": _TEXT},
                },
            },
            "responses": {
                "202": {
                    "description": "The messages are stored.",
                    "content": {"application/json": {"schema": _ACCEPTED}},
                },
                "400": {"description": "The body or the topic is wrong. Nothing was stored."},
                "413": {"description": "The body is too large."},
                "429": {"description": "There is no room for its new devices or topic. Nothing was stored."},
                "503": {"description": "The bus is unavailable. Send it again after Retry-After."},
            },
        }
    }
}
