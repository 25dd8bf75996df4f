"""The real settings, on a scratch data folder that goes when the test process ends."""

import atexit
import os
import shutil
import tempfile

os.environ["TIDEGATE_HOME"] = tempfile.mkdtemp(prefix="tidegate-tests-")
atexit.register(shutil.rmtree, os.environ["TIDEGATE_HOME"], ignore_errors=True)
os.environ.pop("TIDEGATE_URL", None)

from config.settings import *  # noqa: E402, F403

# A test that wants Pulsar or Redis says so, with the `settings` fixture.
PULSAR_URL = REDIS_URL = ""
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or else every test client would list all static files
