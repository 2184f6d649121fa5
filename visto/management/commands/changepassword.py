from visto.management.base import Replaced


class Command(Replaced):
    instead = "visto user password NAME"
