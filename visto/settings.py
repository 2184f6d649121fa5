"""What differs between installations comes from the environment: see docs/reference/configuration.md."""

import os
import secrets
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured

from visto.accounts import provider
from visto.installation import datadir, environment, tracing

django_stubs_ext.monkeypatch()
# For settings modules that extend this one.
env = environment.env
PACKAGE_DIR = Path(__file__).resolve().parent

DATA_DIR = datadir.prepare()
PUBLIC_URL = environment.public_url("VISTO_PUBLIC_URL", "http://127.0.0.1:8000")
REDIS_URL = environment.redis_url("REDIS_URL")
SECRET_KEY = os.environ.get("VISTO_SECRET_KEY") or datadir.secret(
    DATA_DIR / "secret-key", partial(secrets.token_urlsafe, 48)
)
SECRET_KEY_FALLBACKS = [key for key in os.environ.get("VISTO_OLD_SECRET_KEYS", "").split(",") if key]
# Stored secrets also open under the generated key, which VISTO_SECRET_KEY may have replaced.
EARLIER_SECRET_KEYS = [*SECRET_KEY_FALLBACKS, *datadir.read_if_there(DATA_DIR / "secret-key")]
SIGNING_KEY_FILE = os.environ.get("VISTO_SIGNING_KEY_FILE", "")

# How long a worker may be silent, a running call may go unreported, and an external run may sit idle.
LEASE = environment.duration("VISTO_LEASE_SECONDS", "15s")
REPORT_WITHIN = environment.duration("VISTO_REPORT_SECONDS", "15m")
IDLE_RUN = environment.duration("VISTO_IDLE_RUN_SECONDS", "7d")
WORKER_SILENCE = environment.duration("VISTO_WORKER_SILENCE_SECONDS", "30s")
# How long a process that is told to stop waits for the calls that it has sent.
DRAIN = environment.duration("VISTO_DRAIN_SECONDS", "120s")
AUDITORS_MAY_ERASE = environment.flag("VISTO_AUDITORS_MAY_ERASE", False)
DUAL_CONTROL = environment.flag("VISTO_DUAL_CONTROL", False)
UNDER_DUAL_CONTROL = "visto.setup.proposals.intercept"
RETENTION = environment.period("VISTO_RETENTION")
CHECKPOINT_EVERY = environment.period("VISTO_CHECKPOINT_EVERY", "24h")
CHECKPOINT_KEY = "visto.installation.signing.key"
WEB_THREADS = environment.count("VISTO_WEB_THREADS", 8)
SLACK_API_URL = environment.api_url("VISTO_SLACK_API_URL", "https://slack.com/api")
TRACES: Any = tracing.from_environment()

_public = urlsplit(PUBLIC_URL)
ALLOWED_HOSTS = [
    _public.hostname,
    "localhost",
    "127.0.0.1",
    "[::1]",
    *environment.hosts("VISTO_ALLOWED_HOSTS"),
]
CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]
if _public.scheme == "https":
    # Visto speaks no TLS itself, so a proxy stands before it.
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_REDIRECT_EXEMPT = ["^(healthz|readyz|metrics)$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
DATA_UPLOAD_MAX_MEMORY_SIZE = 1024 * 1024
IMPORT_MAX_SIZE = 256 * 1024 * 1024

INSTALLED_APPS = [
    # First, so that its commands and templates win.
    "visto",
    "visto.pages.config.VistoAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
    # For the second factor. None of their routes is served.
    "allauth.account",
    "allauth.mfa",
    "rest_framework",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "visto_core.teams",
    "audit",
    "policies",
    "agents",
    "agents.upstreams",
    "approvals",
    "approvals.gateway",
    "approvals.notifications",
    "visto.accounts",
    "visto.oauth",
    "visto.setup",
    "visto.slack",
    "visto.demo",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "visto.serving.middleware.content_security_policy",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "visto.serving.middleware.straight_to_the_api",
    "visto.serving.middleware.readers_zone",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "allauth.account.middleware.AccountMiddleware",
]
ROOT_URLCONF = "visto.urls"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # In a checkout. A wheel carries them inside the package, where APP_DIRS finds them.
        "DIRS": [] if (PACKAGE_DIR / "templates").is_dir() else [PACKAGE_DIR.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "django.templatetags.i18n",
                "django.templatetags.static",
                "visto.templatetags.visto",
                "visto.templatetags.components",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

_database: dict[str, Any] = environment.database("DATABASE_URL") or {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": DATA_DIR / "visto.sqlite3",
}
PREPARED_STATEMENTS = environment.flag("VISTO_PREPARED_STATEMENTS", True)
DATABASE_TIMEOUT = environment.duration("VISTO_DATABASE_TIMEOUT_SECONDS", "5s")
# Past a pooler, for LISTEN and backups.
DIRECT_DATABASE = environment.database("VISTO_DIRECT_DATABASE_URL")
if _database["ENGINE"] == "django.db.backends.sqlite3":
    # IMMEDIATE, because a transaction that reads and then writes fails at once under contention.
    _database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
        # Without secure_delete, which only some builds default to, erased text stays in free pages.
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON",
    }
else:
    _tcp = {"connect_timeout": 5, "keepalives_idle": 15, "keepalives_interval": 5, "keepalives_count": 3}
    for _each in filter(None, (_database, DIRECT_DATABASE)):
        # A cursor that outlives its transaction is lost behind a pooler.
        _each |= {"ENGINE": "visto_core.postgres", "DISABLE_SERVER_SIDE_CURSORS": True}
        _each["OPTIONS"] = {**_tcp, "tcp_user_timeout": 30_000, **_each.get("OPTIONS", {})}
DATABASES = {"default": {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True, **_database}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "visto.accounts.logins.Backend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
]
CSRF_FAILURE_VIEW = "visto.accounts.views.form_from_another_session"
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
LOGOUT_REDIRECT_URL = "admin:login"

AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = ["username"]
AXES_USERNAME_CALLABLE = "visto.accounts.logins.counted_name"
AXES_CLIENT_IP_CALLABLE = "visto.accounts.logins.no_address"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_ENABLE_ADMIN = AXES_VERBOSE = False
# The login page shows the lock-out, so no middleware is needed; and addresses are left out on purpose.
SILENCED_SYSTEM_CHECKS = ["axes.W002", "axes.W006"]

REQUIRE_SECOND_FACTOR = environment.flag("VISTO_REQUIRE_SECOND_FACTOR", False)
LOCAL_PASSWORDS = environment.flag("VISTO_LOCAL_PASSWORDS", True)
OIDC_TRUST = environment.duration("VISTO_OIDC_TRUST_SECONDS", "7d")
LOGIN_LASTS = environment.duration("VISTO_PROGRAM_LOGIN_SECONDS", "7d")
CLIENT_DOCUMENTS = environment.flag("VISTO_CLIENT_DOCUMENTS", True)
MFA_ADAPTER = "visto.accounts.factor_adapter.Adapter"
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
# One step of 30 seconds either way, for a phone's clock and a slow typist.
MFA_TOTP_TOLERANCE = 1
MFA_RECOVERY_CODE_COUNT, MFA_RECOVERY_CODE_DIGITS = 10, 12

try:
    OIDC = provider.from_environment(os.environ)
except ImproperlyConfigured as error:
    raise SystemExit(str(error)) from None
if not (OIDC or LOCAL_PASSWORDS):
    raise SystemExit("VISTO_LOCAL_PASSWORDS=false needs VISTO_OIDC_ISSUER, or nobody could log in.")
if OIDC:
    INSTALLED_APPS += provider.APPS
    SOCIALACCOUNT_PROVIDERS = OIDC.for_allauth()
    SOCIALACCOUNT_ADAPTER = "visto.accounts.oidc.Adapter"
    # A link, because the Content Security Policy lets no form lead to another host.
    SOCIALACCOUNT_LOGIN_ON_GET = True
    ACCOUNT_EMAIL_VERIFICATION = "none"
    ACCOUNT_DEFAULT_HTTP_PROTOCOL = _public.scheme

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("es", "Español")]
LOCALE_PATHS = [PACKAGE_DIR / "locale"]
TIME_ZONE = environment.time_zone("VISTO_TIME_ZONE")
USE_TZ = True

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

if _email := environment.email("EMAIL_URL"):
    globals().update(_email)
else:
    EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
    EMAIL_FILE_PATH = DATA_DIR / "outbox"
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = environment.text("VISTO_FROM_EMAIL", "Visto <visto@localhost>")

CELERY_BROKER_URL = REDIS_URL or "memory://localhost"
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
# A message only says "look at this row". A slow broker must not hold up a request: the sweeper resends.
CELERY_TASK_PUBLISH_RETRY = False
CELERY_BEAT_SCHEDULER = "celery.beat:Scheduler"
CELERY_BEAT_SCHEDULE = {"sweep": {"task": "approvals.sweep", "schedule": 1.0}}
if REDIS_URL:
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        "socket_timeout": 1.0,
        "socket_connect_timeout": 1.0,
        "max_retries": 0,
        "socket_keepalive": True,
        # With it, a busy worker crashes when it loses Redis. The sweeper sends lost messages again anyway.
        "ack_emulation": False,
    }
    CELERY_TASK_ACKS_LATE = CELERY_TASK_REJECT_ON_WORKER_LOST = True
    CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
    CELERY_WORKER_PREFETCH_MULTIPLIER = 1
else:
    CELERY_BROKER_TRANSPORT_OPTIONS = {"polling_interval": 0.02}
    CELERY_WORKER_PREFETCH_MULTIPLIER = 0

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["visto.api.auth.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["visto.api.auth.ByPurpose"],
    "DEFAULT_PARSER_CLASSES": ["visto.api.parsers.StrictJSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["visto.api.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_SCHEMA_CLASS": "visto.api.schema.Schema",
    "EXCEPTION_HANDLER": "visto.api.problems.handle",
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Visto",
    "DESCRIPTION": "Ask before each tool call, decide held calls, read the audit log, and manage the set-up.",
    "VERSION": "1",
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"validatorUrl": None},
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "COMPONENT_SPLIT_REQUEST": True,
    "ENUM_NAME_OVERRIDES": {
        "RunStatus": "agents.models.RunStatus",
        "CallStatus": "agents.models.CallStatus",
        "ApprovalStatus": "approvals.models.ApprovalStatus",
        "ProposalStatus": "visto.setup.models.Standing",
    },
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"format": "%(asctime)s %(levelname)s %(name)s %(message)s"},
        "json": {
            "()": "pythonjsonlogger.json.JsonFormatter",
            "fmt": "%(levelname)s %(name)s %(message)s",
            "timestamp": True,
        },
    },
    "handlers": {
        "stderr": {
            "class": "logging.StreamHandler",
            "formatter": environment.log_format("VISTO_LOG_FORMAT"),
        }
    },
    "root": {"handlers": ["stderr"], "level": environment.log_level("VISTO_LOG_LEVEL")},
    "loggers": {"axes": {"level": "ERROR"}, "django": {"handlers": []}, "django.request": {"level": "ERROR"}},
}
