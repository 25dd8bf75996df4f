"""Reading this module touches no file. docs/deployment.md lists the environment variables."""

import os
from pathlib import Path

import platformdirs
from django.utils.functional import SimpleLazyObject

from config import __version__, api_schema, apps, environment
from infrastructure.home import secret_key

BASE_DIR = Path(__file__).resolve().parent.parent

TIDEGATE_HOME = Path(os.getenv("TIDEGATE_HOME") or platformdirs.user_data_dir("tidegate"))
TIDEGATE_HOME = TIDEGATE_HOME.expanduser().absolute()
LISTEN_HOST = os.getenv("TIDEGATE_LISTEN_HOST", "").strip("[]") or "127.0.0.1"
LISTEN_PORT = environment.port(os.getenv("TIDEGATE_LISTEN_PORT") or "8000")
TIDEGATE_URL = environment.public_url(os.getenv("TIDEGATE_URL", ""), LISTEN_HOST, LISTEN_PORT)
PULSAR_URL = os.getenv("PULSAR_URL", "")
REDIS_URL = environment.redis_url(os.getenv("REDIS_URL", ""), os.getenv("TIDEGATE_REDIS_PASSWORD", ""))
TILE_URL = environment.tile_url(os.getenv("TIDEGATE_TILE_URL", ""))
TILE_CREDIT = os.getenv("TIDEGATE_TILE_CREDIT", "")
DATABASES = {"default": environment.database(os.getenv("DATABASE_URL", ""), TIDEGATE_HOME)}
WEB_THREADS = 32  # in each web process; --threads sets it
WEB_MAX_STALL_SECONDS = 30  # for a request's headers, and then for each part of its body
WEB_MAX_UPLOAD_BYTES = 2**30  # in the temporary files of each web process

DEBUG = False
SECRET_KEY = os.getenv("DJANGO_SECRET_KEY") or SimpleLazyObject(lambda: secret_key(TIDEGATE_HOME))
ALLOWED_HOSTS = environment.allowed_hosts(
    TIDEGATE_URL, LISTEN_HOST, os.getenv("TIDEGATE_ALLOWED_HOSTS", "").replace(",", " ").split()
)
CSRF_TRUSTED_ORIGINS = [TIDEGATE_URL]
# Cookies are shared by all ports of a host, so Django's usual names would clash with other local apps.
SESSION_COOKIE_NAME = "tidegate_session"
if TIDEGATE_URL.startswith("https:"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = TIDEGATE_URL.removeprefix("https://")
    SECURE_REDIRECT_EXEMPT = [r"^(healthz|readyz|metrics)$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # These two ask for promises about subdomains and browsers' lists, which are the domain owner's to make.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
AUTHENTICATION_BACKENDS = ["infrastructure.access.logins.ThrottledBackend"]
OIDC_PROVIDER = environment.oidc_provider(os.environ)
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"

DATA_UPLOAD_MAX_MEMORY_SIZE = 10_000_000  # publishing has its own limit
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000  # a generator's form has a dozen for each column
ROOT_URLCONF = "config.urls"
ASGI_APPLICATION = "config.asgi.application"
USE_I18N = False
FORMAT_MODULE_PATH = "config.formats"
USE_TZ = True
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True  # straight from the installed packages, with no collectstatic

TIDEGATE_APPS = apps.TIDEGATE_APPS
INSTALLED_APPS = [
    *TIDEGATE_APPS,
    "unfold",
    "unfold.contrib.filters",
    "unfold.contrib.forms",
    "django.contrib.admin.apps.SimpleAdminConfig",  # urls.py loads its pages, which only the web server needs
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "config.middleware.refuse_writes_without_tls",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "config.middleware.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "infrastructure.user_zone.show_pages_in_user_zone",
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
UNFOLD = {
    "SITE_TITLE": "Tidegate",
    "SITE_HEADER": "Tidegate",
    "SITE_SYMBOL": "waves",
    "SITE_URL": None,
    "COLORS": {
        "primary": {
            "50": "#ecfeff",
            "100": "#cefafe",
            "200": "#a2f4fd",
            "300": "#53eafd",
            "400": "#2cc5e0",
            "500": "#0ea5c6",
            "600": "#007595",
            "700": "#005f78",
            "800": "#104e64",
            "900": "#0b4053",
            "950": "#053345",
        }
    },
    "STYLES": [f"{STATIC_URL}pages/admin.css", f"{STATIC_URL}forms/saving.css"],
    "SCRIPTS": [f"{STATIC_URL}pages/zone.js", f"{STATIC_URL}forms/saving.js"],
    "SIDEBAR": {"navigation": "workbench.pages.sidebar.navigation"},
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}workbench/icon.svg"}],
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "infrastructure.access.api.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["infrastructure.access.api.ScopeOrModelPermission"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["infrastructure.api.filters.StrictFilters"],
    "DEFAULT_PAGINATION_CLASS": "infrastructure.api.pages.ByCursor",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "config.api_errors.as_response",
    "UNICODE_JSON": False,  # an escape can spell half a surrogate pair, which UTF-8 cannot
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Tidegate",
    "DESCRIPTION": "Turns telemetry from robots and device fleets into events.",
    "VERSION": __version__,
    "APPEND_PATHS": api_schema.PLAIN_PATHS,
    "POSTPROCESSING_HOOKS": [],  # enums stay inline, so two models may each have a "level"
    "COMPONENT_SPLIT_REQUEST": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": REST_FRAMEWORK["DEFAULT_PERMISSION_CLASSES"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "redacted": {
            "()": "config.logs.RedactingFormatter",
            "fmt": "%(asctime)s %(levelname)s %(name)s: %(message)s",
            "datefmt": "%Y-%m-%dT%H:%M:%SZ",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "redacted"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},  # the answer itself says what is wrong
        **{app: {"level": "INFO"} for app in TIDEGATE_APPS},
    },
}
