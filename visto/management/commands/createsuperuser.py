from visto.management.base import Replaced


class Command(Replaced):
    instead = "visto user add NAME --role admin --password-stdin"
