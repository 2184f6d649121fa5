"""The routes of admins: teams, policies, agents, upstreams, channels and people."""

from typing import Any

import django_filters as filters
from django.utils.http import parse_etags
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework.exceptions import ValidationError
from rest_framework.generics import GenericAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from agents import keys, pauses
from agents.models import Agent
from approvals.upkeep import restore_risks
from visto.accounts import people
from visto.api import bodies, shapes
from visto.api.base import Endpoint, Pages
from visto.setup import documents, resources
from visto.setup.kinds import RESOURCES
from visto.setup.kinds.agent import AGENTS
from visto.setup.kinds.description import Resource
from visto.setup.kinds.person import PEOPLE

_IF_MATCH = OpenApiParameter(
    "If-Match", str, OpenApiParameter.HEADER, description="A GET's ETag. If it is stale: 412."
)


def _routes(kind: Resource) -> tuple[Any, Any]:
    """Return the views of the list and of one row."""
    model, shape = kind.model, kind.shape

    class Filter(filters.FilterSet):
        if kind.team_filter:
            team = filters.CharFilter(kind.team_filter)

    class List(Endpoint, GenericAPIView):
        purpose = model
        queryset = model.objects.none()
        filterset_class = Filter
        pagination_class = Pages
        ordering = kind.named_by

        @extend_schema(operation_id=f"list_{kind.plural}", responses=shape(many=True))
        def get(self, request: Request) -> Response:
            """By name."""
            found = model.objects.visible_to(self.actor).prefetch_related(*kind.prefetch)
            page = self.paginate_queryset(self.filter_queryset(found)) or []
            return self.get_paginated_response([kind.shown(row) for row in page])

    class One(Endpoint):
        purpose = people.save if kind is PEOPLE else resources.put
        reading_purpose = model

        @extend_schema(operation_id=f"get_{kind.type}", responses=shape)
        def get(self, request: Request, name: str) -> Response:
            """With an ETag."""
            return _answer(kind, model.objects.visible_to(self.actor).get(**{kind.named_by: name}))

        @extend_schema(
            operation_id=f"put_{kind.type}",
            parameters=[_IF_MATCH],
            request=shape,
            responses={200: shape, 201: shape, 202: shapes.Proposed},
        )
        def put(self, request: Request, name: str) -> Response:
            """Add it, or change it. A field that is left out stays as it is."""
            fields = self.read(shape)
            if fields.pop("name", name) != name:
                raise ValidationError({"name": "This is not the name in the address."})
            tags = parse_etags(request.headers["If-Match"]) if "If-Match" in request.headers else None
            item = resources.Item(kind=kind.plural, name=name, fields=fields)
            outcome = resources.put(item, by=self.actor, if_tag_in=tags)
            made = (
                {"secret": outcome.row.secret} if outcome.has_a_new_secret and "secret" not in fields else {}
            )
            return _answer(kind, outcome.row, 200 if outcome.before else 201, **made)

    return List, One


def _answer(kind: Resource, row: Any, status: int = 200, **more: Any) -> Response:
    return Response(kind.shown(row) | more, status, headers={"ETag": documents.tag(kind.document(row))})


VIEWS = {plural: _routes(kind) for plural, kind in RESOURCES.items()}


class Apply(Endpoint):
    purpose = resources.apply

    @extend_schema(
        operation_id="apply", request=shapes.Folder, responses={200: shapes.Applied, 202: shapes.Proposed}
    )
    def post(self, request: Request) -> Response:
        """Add or change all of these, or none. `visto apply` sends a folder here."""
        return Response(shapes.applied(**self.read(shapes.Folder), by=self.actor))


class _OfAnAgent(Endpoint):
    def agent(self, name: str) -> Agent:
        return Agent.objects.visible_to(self.actor).get(name=name)


class IssueKey(_OfAnAgent):
    purpose = keys.issue

    @extend_schema(
        operation_id="issue_key", request=shapes.NewKey, responses={201: shapes.Key, 202: shapes.Proposed}
    )
    def post(self, request: Request, name: str) -> Response:
        """Its other keys keep working."""
        agent, given = self.agent(name), self.read(shapes.NewKey)
        return Response(shapes.Key({"key": keys.issue(agent, by=self.actor, **given), **given}).data, 201)


class Pause(_OfAnAgent):
    purpose = pauses.pause

    @extend_schema(operation_id="pause_agent", request=None, responses=shapes.Agent)
    def post(self, request: Request, name: str) -> Response:
        """Refuse its every call, at once."""
        self.read(bodies.Body)
        pauses.pause(agent := self.agent(name), by=self.actor)
        return _answer(AGENTS, agent)


class Resume(_OfAnAgent):
    purpose = pauses.resume

    @extend_schema(
        operation_id="resume_agent", request=None, responses={200: shapes.ResumedAgent, 202: shapes.Proposed}
    )
    def post(self, request: Request, name: str) -> Response:
        """Lift its own pause. While all agents are paused, `paused` stays true."""
        self.read(bodies.Body)
        pauses.resume(agent := self.agent(name), by=self.actor)
        risks = shapes.RestoreRisk(restore_risks.before_resuming(self.actor), many=True).data
        return _answer(AGENTS, agent, restore_risks=risks)
