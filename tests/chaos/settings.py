import os
import time

import time_machine

from visto.settings import *  # noqa: F403
from visto.settings import INSTALLED_APPS

INSTALLED_APPS += ["tests.chaos.program.Chaos"]

if skew := float(os.environ.get("CHAOS_SKEW", 0)):
    time_machine.travel(time.time() + skew).start()
