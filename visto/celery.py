import os
from typing import Any

from celery import Celery
from celery.signals import worker_init

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "visto.settings")

app = Celery("visto", include=["approvals.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")


@worker_init.connect
def _work_alone(sender: Any, **kwargs: Any) -> None:
    # Workers have nothing to tell each other, and one that loses Redis while it mingles crashes.
    sender.options.update(without_mingle=True, without_gossip=True, without_heartbeat=True)
