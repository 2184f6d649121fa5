"""What each role may do. An admin is a superuser and needs no list."""

from typing import Any

from django.contrib.auth.backends import ModelBackend

from visto.accounts.models import Role

_READ = {
    "approvals.view_approval",
    "agents.view_agent",
    "agents.view_run",
    "agents.view_call",
    "policies.view_policy",
    *(f"demo.view_{table}" for table in ("reservation", "payment", "record", "notification")),
}
PERMISSIONS: dict[str, set[str]] = {
    Role.OPERATOR: _READ | {"approvals.decide_approval", "agents.add_run", "agents.add_pause"},
    Role.AUDITOR: _READ | {"audit.view_entry"},
}


class RoleBackend(ModelBackend):
    def get_all_permissions(self, user_obj: Any, obj: Any = None) -> set[str]:
        return PERMISSIONS.get(getattr(user_obj, "role", ""), set()) if user_obj.is_active else set()
