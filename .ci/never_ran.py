"""Given the JUnit files of every pass, fail if some test ran in none of them."""

import sys
from pathlib import Path
from xml.etree import ElementTree

SHARED = Path(__file__).resolve().parents[2] / "shared"


def never_ran(reports: list[str]) -> dict[str, str]:
    ran: set[str] = set()
    skipped: dict[str, str] = {}
    for report in reports:
        for case in ElementTree.parse(report).iter("testcase"):
            name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
            skip = case.find("skipped")
            if skip is None:
                # A module that is skipped whole is reported under its own name.
                ran |= {name, case.get("classname", "")}
            elif SHARED.is_dir() or "shared" not in f"{skip.get('message')} {skip.text}":
                skipped[name] = skip.get("message", "")
    return {name: reason for name, reason in skipped.items() if name not in ran}


if __name__ == "__main__":
    if missed := never_ran(sys.argv[1:]):
        sys.exit("\n".join(f"Skipped in every pass: {name} ({reason})" for name, reason in missed.items()))
