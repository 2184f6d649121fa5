from django.apps import AppConfig


class SetupConfig(AppConfig):
    name = "visto.setup"
    # Its tables and its migrations are stored under this name.
    label = "changes"
