class Conflict(Exception):
    """The request is well formed, but the present state does not take it. Nothing was changed."""


class LeaseLost(Conflict):
    """The run is no longer this worker's to advance."""
