from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class DemoConfig(AppConfig):
    name = "visto.demo"
    label = "demo"
    verbose_name = _("Sample data")

    def ready(self) -> None:
        # The tools use models, which cannot be imported before the apps have loaded.
        from visto.demo.programs import register_programs  # noqa: PLC0415

        register_programs()
