"""Costs are decimals read from their text, so that ten of 0.10 make 1.00."""

from decimal import Decimal, InvalidOperation

Amount = Decimal | int | float | str

ZERO = Decimal(0)
MAX_USD = Decimal(10**9)
SMALLEST = Decimal("1e-9")


def usd(value: object) -> Decimal:
    """Read a cost, to a billionth of a dollar. Raises ValueError for anything else."""
    if value is ZERO:
        return ZERO
    try:
        amount = value if isinstance(value, Decimal) else Decimal(str(value))
    except InvalidOperation:
        raise ValueError(f"{value!r:.40} is not an amount. Write it like 1.50.") from None
    if not amount.is_finite() or not ZERO <= amount <= MAX_USD:
        raise ValueError(f"{value!s:.40} is not an amount between 0 and {MAX_USD}.")
    return abs(amount).quantize(SMALLEST)


def format_usd(amount: Decimal) -> str:
    """At least cents, and more places only where the amount has them."""
    whole, _, fraction = f"{amount:f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(2, '0')}"


def bounded(total: Decimal) -> Decimal:
    """Reported costs can add up to more than one amount may be, and SQLite rounds large sums."""
    return min(max(total, ZERO), MAX_USD)
