import secrets
from pathlib import Path

import environ
import platformdirs

env = environ.Env()
BASE_DIR = Path(__file__).resolve().parent.parent

TIDEGATE_HOME = Path(env.str("TIDEGATE_HOME", "") or platformdirs.user_data_dir("tidegate"))
TIDEGATE_URL = env.str("TIDEGATE_URL", "http://localhost:8000").rstrip("/")
PULSAR_URL = env.str("PULSAR_URL", "")
REDIS_URL = env.str("REDIS_URL", "")

SECRET_KEY = secrets.token_urlsafe(50)
DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1"]
ROOT_URLCONF = "config.urls"
USE_TZ = True
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
STATIC_URL = "/static/"

TIDEGATE_APPS = [
    "workbench",
    "cacher",
    "data_collection",
    "data_collection.notifications",
    "streams",
    "streams.influx",
    "generators",
    "generators.assets",
    "telemetry",
    "telemetry.access",
    "telemetry.history",
    "telemetry.mqtt",
    "telemetry.outbox",
]
INSTALLED_APPS = [
    *TIDEGATE_APPS,
    "unfold",
    "unfold.contrib.filters",
    "unfold.contrib.forms",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "rest_framework",
    "django_filters",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
DATABASES = {"default": env.db_url("DATABASE_URL", f"sqlite:///{TIDEGATE_HOME / 'tidegate.sqlite3'}")}
REST_FRAMEWORK = {"DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"]}
