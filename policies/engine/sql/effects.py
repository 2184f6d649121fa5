"""What some SQL would do, as far as its text tells."""

from dataclasses import dataclass, field

from policies.engine.sql.names import Name


@dataclass
class Effects:
    writes: bool = False
    tables: set[Name] = field(default_factory=set)
    # Whatever it calls that is not known to be harmless.
    functions: set[Name] = field(default_factory=set)
    # If so, it may do anything, and the other fields are only what was found before giving up.
    is_unclear: bool = False
