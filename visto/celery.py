import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "visto.settings")

app = Celery("visto", include=["approvals.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
