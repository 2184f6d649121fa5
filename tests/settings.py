"""The real settings in a scratch directory. DATABASE_URL and REDIS_URL choose the services to test on."""

import atexit
import gc
import os
import shutil
import tempfile
from datetime import timedelta

# As the `visto` command does. At the default, a third of the time to collect the tests goes on garbage.
gc.set_threshold(50_000)
os.environ["VISTO_DATA_DIR"] = tempfile.mkdtemp(prefix="visto-test-")
atexit.register(shutil.rmtree, os.environ["VISTO_DATA_DIR"], ignore_errors=True)

from visto.settings import *  # noqa: E402, F403

# Each test is one long transaction.
DATABASE_TIMEOUT = timedelta(minutes=10)
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
ALLOWED_HOSTS = ["*"]
# Otherwise each test client lists all the static files before its first request.
WHITENOISE_AUTOREFRESH = True
# Tests that need a worker start a server of their own.
CELERY_BROKER_URL = "memory://"
# No test reaches Slack. Those that need it start a stand-in.
SLACK_API_URL = ""
# Nor a collector.
TRACES = None
