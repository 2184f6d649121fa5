from typing import Any

from a2wsgi import WSGIMiddleware
from django.conf import settings
from django.core.wsgi import get_wsgi_application

from visto.serving.warm_threads import WarmThreads

_wsgi: Any = get_wsgi_application()
_django: Any = WSGIMiddleware(_wsgi)
_django.executor = WarmThreads(settings.WEB_THREADS)

from visto.serving.dispatcher import Dispatcher  # noqa: E402  (it needs the models, which are loaded above)

application = Dispatcher(_django)
