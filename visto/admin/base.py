from typing import Any

from django.http import HttpRequest
from django.utils.translation import gettext_noop
from unfold.admin import ModelAdmin

# Unfold ships no Spanish, so its words on these pages are in Visto's catalogue.
gettext_noop("Type to search")
gettext_noop("No results found")
gettext_noop("This page yielded into no results. Create a new item or reset your filters.")
gettext_noop("Reset filters")


class ReadOnlyAdmin(ModelAdmin):
    """No form can alter these rows. What may change, changes through a service function."""

    actions = None

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
