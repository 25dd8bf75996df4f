import os
import secrets
from contextlib import suppress

from django.conf import settings
from django.contrib.auth.models import User
from django.db import IntegrityError, transaction


def create_first_user() -> None:
    """On a system with no users, makes `admin` and prints its password."""
    if User.objects.exists():
        return
    chosen = os.getenv("TIDEGATE_ADMIN_PASSWORD")
    password = chosen or secrets.token_hex(10)
    # It is printed before the commit, so no crash leaves a user whose password was never shown.
    with suppress(IntegrityError), transaction.atomic():  # another process may get there first
        User.objects.create_superuser("admin", password=password)
        print(
            f"\nLog in at {settings.TIDEGATE_URL}/admin/\n"
            "  username: admin\n"
            f"  password: {'(as in TIDEGATE_ADMIN_PASSWORD)' if chosen else password}\n"
            "This is shown only once. `tidegate changepassword admin` sets another.\n",
            flush=True,
        )
