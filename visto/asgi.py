from typing import Any

from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.wsgi import get_wsgi_application

_django: Any = get_wsgi_application()

from visto.serving.dispatcher import Dispatcher  # noqa: E402  (it needs the models, which the line above loads)

application = Dispatcher(WSGIMiddleware(_django, workers=settings.WEB_THREADS))
