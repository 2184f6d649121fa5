from visto.settings import *  # noqa: F403
from visto.settings import INSTALLED_APPS

INSTALLED_APPS += ["tests.chaos.program.Chaos"]
