from uuid import UUID

from celery import shared_task

from approvals import runner, sweeper


@shared_task(name="approvals.advance")
def advance(run_id: str) -> None:
    runner.advance(UUID(run_id))


@shared_task(name="approvals.sweep")
def sweep() -> None:
    sweeper.sweep()
