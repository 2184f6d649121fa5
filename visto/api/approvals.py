"""The routes of operators."""

from typing import Any
from uuid import UUID

import django_filters as filters
from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework.generics import ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from approvals import decisions
from approvals.models import Approval, ApprovalStatus
from approvals.review import inbox
from visto.api import answers, bodies
from visto.api.base import Endpoint, Pages


class ApprovalFilter(filters.FilterSet):
    status = filters.ChoiceFilter(choices=ApprovalStatus.choices)
    agent = filters.CharFilter("call__run__agent__name")
    tool = filters.CharFilter("call__tool")
    run = filters.UUIDFilter("call__run_id")
    by = filters.ChoiceFilter(
        choices=[("operator", "operator"), ("requester", "requester")],
        method="keep",
        help_text="`requester` lists those that no operator is asked about, which are otherwise left out.",
    )

    def keep(self, found: QuerySet[Approval], _name: str, _value: str) -> QuerySet[Approval]:
        return found

    def filter_queryset(self, queryset: QuerySet[Approval]) -> QuerySet[Approval]:
        is_theirs = self.form.cleaned_data.get("by") == "requester"
        return super().filter_queryset(queryset).filter(only_requester=is_theirs)


@extend_schema_view(get=extend_schema(operation_id="list_approvals"))
class ListApprovals(Endpoint, ListAPIView):
    """Approvals, oldest first."""

    purpose = Approval
    queryset = Approval.objects.none()
    serializer_class = answers.Approval
    filterset_class = ApprovalFilter
    pagination_class = Pages
    ordering = "created_at"

    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        page = self.paginate_queryset(self.filter_queryset(inbox.approvals(self.actor)))
        return self.get_paginated_response(answers.approval_list(page or [], to=self.actor))


class GetApproval(Endpoint):
    purpose = Approval

    @extend_schema(operation_id="get_approval", responses=answers.Approval)
    def get(self, request: Request, id: UUID) -> Response:
        return Response(answers.approval(inbox.approvals(self.actor).get(pk=id), to=self.actor))


class Approve(Endpoint):
    purpose = decisions.approve

    @extend_schema(operation_id="approve", request=bodies.Approve, responses=answers.Approval)
    def post(self, request: Request, id: UUID) -> Response:
        """Approve the call with this `digest`. 409 if it is decided or expired, or the digest is stale.

        422 if the edit or the `grant` is refused, and then nothing is approved.
        """
        approval = decisions.approve(id, by=self.actor, **self.read(bodies.Approve))
        return Response(answers.approval(approval, to=self.actor))


class RefreshFacts(Endpoint):
    purpose = decisions.refresh_facts

    @extend_schema(operation_id="refresh_facts", request=None, responses=answers.Approval)
    def post(self, request: Request, id: UUID) -> Response:
        """Look the call's facts up again. A change drops the votes so far, and gives it a new `digest`."""
        return Response(answers.approval(decisions.refresh_facts(id, by=self.actor), to=self.actor))


class Reject(Endpoint):
    purpose = decisions.reject

    @extend_schema(operation_id="reject", request=bodies.Reject, responses=answers.Approval)
    def post(self, request: Request, id: UUID) -> Response:
        """Reject a call. The agent receives the comment."""
        approval = decisions.reject(id, by=self.actor, **self.read(bodies.Reject))
        return Response(answers.approval(approval, to=self.actor))
