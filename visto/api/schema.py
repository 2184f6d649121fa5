"""What the OpenAPI schema cannot work out from the views."""

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema

from visto.api import answers, problems


class Bearer(OpenApiAuthenticationExtension):
    target_class = "visto.api.auth.BearerAuthentication"
    name = "bearer"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "An agent's key or a person's token."}


class Schema(AutoSchema):
    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        operation = super().get_operation(*args, **kwargs)
        if operation:
            schema = self.resolve_serializer(answers.Problem, "response").ref
            operation["responses"]["4XX"] = {
                "description": "An RFC 9457 problem document. Nothing was stored.",
                "content": {problems.MEDIA_TYPE: {"schema": schema}},
            }
        return operation
