"""OpenAPI for the endpoint that is no DRF view, and so cannot describe itself."""

_MESSAGE = {"type": "object", "additionalProperties": True}
_TEXT = {"type": "string"}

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
                    "content": {
                        "application/json": {
                            "schema": {"type": "object", "properties": {"accepted": {"type": "integer"}}}
                        }
                    },
                },
                "400": {"description": "The body or the topic is wrong. Nothing was stored."},
                "413": {"description": "The body is too large."},
                "503": {"description": "The bus is unavailable. Send it again after Retry-After."},
            },
        }
    }
}
