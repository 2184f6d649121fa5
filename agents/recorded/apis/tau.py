"""Trials of tau-bench and tau2-bench: a conversation, its reward and the calls that its task expects."""

import math
from functools import cached_property
from typing import Any

from agents.evaluation.matching import ToolCall
from agents.evaluation.records import RunRecord
from agents.recorded.apis import left_out
from agents.recorded.source import Source


class Tasks:
    """Those that a tau2-bench file lists. A file that was merged or renumbered can list the wrong ones."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def expected(self, trial: dict[str, Any]) -> list[ToolCall] | None:
        listed, own = self._listed(trial), _checked(trial)
        if own is None:
            return listed if listed is not None and self._are_the_right_ones else None
        if listed not in (None, own):
            self._source.pass_over(left_out.WRONG_TASKS)
        return own

    def _listed(self, trial: dict[str, Any]) -> list[ToolCall] | None:
        task = self._by_id.get(str(whole(trial.get("task_id"))))
        return None if task is None else calls((task.get("evaluation_criteria") or {}).get("actions") or [])

    @cached_property
    def _by_id(self) -> dict[str, Any]:
        listed = self._source.values("tasks.item") if "simulations" in self._source.keys else ()
        return {str(whole(task.get("id"))): task for task in listed if isinstance(task, dict)}

    @cached_property
    def _are_the_right_ones(self) -> bool:
        for position, trial in enumerate(self._source.values("simulations.item"), 1):
            with self._source.reading(f"record {position}"):
                if (own := _checked(trial)) is not None and self._listed(trial) not in (None, own):
                    return False
        return True


def _checked(trial: dict[str, Any]) -> list[ToolCall] | None:
    """Return the calls that the trial was scored against, where it says."""
    scored = trial.get("reward_info") or {}
    if checks := scored.get("action_checks"):
        return calls([check["action"] for check in checks])
    note = ((scored.get("info") or {}).get("action") or {}).get("note")
    return [] if note == "No actions to evaluate" else None


def calls(actions: list[Any]) -> list[ToolCall]:
    return [ToolCall.of(action) for action in actions if action.get("requestor") != "user"]


def whole(value: Any) -> Any:
    """Make a whole number an integer.

    A file that has been through a data frame writes the task or trial 2 as 2.0.
    """
    return int(value) if isinstance(value, float) and value.is_integer() else value


def score(run: RunRecord, record: dict[str, Any], reward: Any) -> None:
    run.task, trial = str(whole(record.get("task_id", "")))[:128], whole(record.get("trial"))
    run.labels = {"trial": trial} if isinstance(trial, int | str) else {}
    if reward is None:
        return
    try:
        number = float(reward)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"its reward, {reward!r:.40}, is not a number")
    run.goal_achieved = abs(number - 1) < 1e-6
    run.partial_reward = None if run.goal_achieved or number == 0 else number
