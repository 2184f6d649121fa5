from importlib import import_module

from django.contrib.admin.apps import AdminConfig


class VistoAdminConfig(AdminConfig):
    default_site = "visto.admin.site.VistoAdminSite"

    def ready(self) -> None:
        super().ready()
        import_module("visto.admin.pages")
