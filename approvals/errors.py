from policies.violations import PolicyViolationError


class Conflict(Exception):
    """The request is well formed, but the present state does not take it. Nothing was changed."""


class LeaseLost(Conflict):
    """The run is no longer this worker's to advance."""


class EditRefused(Exception):
    """The policy refuses the edited call. The request stays pending, as it was."""

    def __init__(self, violation: PolicyViolationError) -> None:
        super().__init__(violation.message)
        self.violation = violation
