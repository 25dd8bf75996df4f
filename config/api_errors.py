"""Mistakes found below the API, as JSON answers."""

from collections import Counter
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.core.exceptions import ValidationError as ModelValidationError
from django.db import DataError, IntegrityError, InterfaceError, OperationalError
from django.db.models import ProtectedError, RestrictedError
from rest_framework.exceptions import ValidationError
from rest_framework.response import Response
from rest_framework.serializers import as_serializer_error
from rest_framework.views import exception_handler

from infrastructure.errors import DATABASE_AWAY, InputError

TOO_LARGE = f"A request's body may have at most {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes."


def as_response(error: Exception, context: dict[str, Any]) -> Response | None:
    match error:
        case ModelValidationError():
            fields = as_serializer_error(error)
            error = ValidationError(
                {key.replace("__all__", "non_field_errors"): fields[key] for key in fields}
            )
        case InputError(path=(field, *_)):
            error = ValidationError({str(field): [str(error)]})
        case InputError():
            error = ValidationError({"detail": str(error)})
        case ProtectedError() | RestrictedError():
            users = Counter(str(row._meta.verbose_name_plural) for row in error.args[1])
            listed = ", ".join(f"{name} ({count})" for name, count in users.items())
            return _detail(409, f"This is still used by {listed}. Change or delete those first.")
        case IntegrityError():
            return _detail(409, "This clashes with a change made at the same moment. Send it again.")
        case DataError():  # PostgreSQL refuses even to look for a NUL
            return _detail(400, "The request holds a value that the database cannot take, such as a NUL.")
        case RequestDataTooBig():
            return _detail(413, TOO_LARGE)
        case RecursionError():
            return _detail(400, "The request's body is nested too deeply.")
        case OperationalError() | InterfaceError():
            return _detail(503, DATABASE_AWAY, {"Retry-After": "5"})
    return exception_handler(error, context)


def _detail(status: int, text: str, headers: dict[str, str] | None = None) -> Response:
    return Response({"detail": text}, status, headers=headers)
