"""The routes of operators."""

from uuid import UUID

import django_filters as filters
from drf_spectacular.utils import extend_schema, extend_schema_view
from rest_framework.generics import ListAPIView
from rest_framework.request import Request
from rest_framework.response import Response

from approvals import decisions
from approvals.models import ApprovalStatus
from approvals.review.inbox import APPROVALS
from visto.api import answers, bodies
from visto.api.base import Endpoint, Pages


class ApprovalFilter(filters.FilterSet):
    status = filters.ChoiceFilter(choices=ApprovalStatus.choices)
    agent = filters.CharFilter("call__run__agent__name")
    tool = filters.CharFilter("call__tool")
    run = filters.UUIDFilter("call__run_id")


@extend_schema_view(get=extend_schema(operation_id="list_approvals"))
class ListApprovals(Endpoint, ListAPIView):
    """Approvals, oldest first."""

    permission = "approvals.view_approval"
    queryset = APPROVALS
    serializer_class = answers.Approval
    filterset_class = ApprovalFilter
    pagination_class = Pages
    ordering = "created_at"


class GetApproval(Endpoint):
    permission = "approvals.view_approval"

    @extend_schema(operation_id="get_approval", responses=answers.Approval)
    def get(self, request: Request, id: UUID) -> Response:
        return Response(answers.approval(APPROVALS.get(pk=id)))


class Approve(Endpoint):
    permission = "approvals.decide_approval"

    @extend_schema(operation_id="approve", request=bodies.Approve, responses=answers.Approval)
    def post(self, request: Request, id: UUID) -> Response:
        """Approve the call with this `digest`. 409 if it is decided or expired, or the digest is stale."""
        return Response(answers.approval(decisions.approve(id, by=self.person, **self.read(bodies.Approve))))


class Reject(Endpoint):
    permission = "approvals.decide_approval"

    @extend_schema(operation_id="reject", request=bodies.Reject, responses=answers.Approval)
    def post(self, request: Request, id: UUID) -> Response:
        """Reject a call. The agent receives the comment."""
        return Response(answers.approval(decisions.reject(id, by=self.person, **self.read(bodies.Reject))))
