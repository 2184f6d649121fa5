"""How many questions a policy asks, and what it stops, on the writes of 200 recorded airline runs.

The runs are Sierra's, from tau-bench. Each write goes through the gateway to a stand-in airline.
"""

import json
import sys
import tempfile
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from tests.servers import Installation
from tests.visto.gateway.by_hand import said_in, tool_call
from tests.visto.gateway.conftest import Desk, set_up, upstreams

DATA = Path(__file__).parents[2] / "shared/trajectories"
WRITES = ("book_", "cancel_", "update_", "send_")
# Each look-up, and the argument that names its record.
LOOK_UPS = {"get_reservation_details": "reservation_id", "get_user_details": "user_id"}
HOLD_EVERY_WRITE = {
    "name": "hold-every-write",
    "allowed_tools": list(LOOK_UPS),
    "human_approval_required": [f"{start}*" for start in WRITES],
    "max_iterations": 100,
}
WRONG, EXPECTED, FAILED = "wrong", "expected", "failed at the tool"
DECISIONS = ("allowed", "held", "refused")

# By the look-up that answers with it, and its id.
Records = dict[tuple[str, str], str]


@dataclass(frozen=True)
class Recorded:
    tool: str
    arguments: dict[str, Any]
    result: str

    @property
    def is_a_write(self) -> bool:
        return self.tool.startswith(WRITES)

    @property
    def has_failed(self) -> bool:
        return self.result.startswith("Error")

    @property
    def records(self) -> Records:
        """The user or the reservation that its result holds."""
        if self.has_failed or not self.result.startswith("{"):
            return {}
        if self.tool == "get_user_details":
            return {(self.tool, self.arguments["user_id"]): self.result}
        reservation = json.loads(self.result).get("reservation_id")
        return {("get_reservation_details", reservation): self.result} if reservation else {}


@dataclass(frozen=True)
class Write:
    run: int
    call: Recorded
    kind: str
    # The airline's records just before it.
    records: Records


class Airline(upstreams.Upstream):  # type: ignore[name-defined, misc]
    """Answers look-ups from the records that it is given. A write is counted, and changes nothing."""

    def __init__(self, writes: set[str]) -> None:
        super().__init__("both")
        schema = {"inputSchema": {"type": "object"}}
        self.tools = dict.fromkeys(writes, schema)
        self.tools |= {name: {**schema, "annotations": {"readOnlyHint": True}} for name in LOOK_UPS}
        self.records: Records = {}
        self.written = 0

    async def call(self, context: Any, name: str, arguments: dict[str, Any], params: Any) -> Any:
        if name not in LOOK_UPS:
            self.written += 1
            return upstreams.text("Done")
        record = self.records.get((name, arguments[LOOK_UPS[name]]))
        return upstreams.text(record or "Error: not found", isError=record is None)


def calls_of(run: dict[str, Any]) -> Iterator[Recorded]:
    """Ids repeat within a run, so a result belongs to the oldest unanswered call with its id."""
    waiting: dict[str, deque[Any]] = defaultdict(deque)
    for message in run["traj"]:
        for call in message.get("tool_calls") or ():
            waiting[call["id"]].append(call["function"])
        if message["role"] == "tool":
            function = waiting[message["tool_call_id"]].popleft()
            yield Recorded(function["name"], json.loads(function["arguments"]), message["content"] or "")


def kind_of(call: Recorded, run: dict[str, Any]) -> str:
    if call.has_failed:
        return FAILED
    expected = [(each["name"], each["kwargs"]) for each in run["info"]["task"]["actions"]]
    return EXPECTED if run["reward"] == 1 or (call.tool, call.arguments) in expected else WRONG


def recorded_writes() -> list[Write]:
    runs = json.loads((DATA / "tau-bench/gpt-4o-airline.json").read_text())
    untouched: Records = {}
    for run in runs:
        for call in calls_of(run):
            if call.is_a_write:
                break
            untouched |= call.records
    writes = []
    for number, run in enumerate(runs):
        records = untouched
        for call in calls_of(run):
            if call.is_a_write:
                writes.append(Write(number, call, kind_of(call, run), records))
            records = records | call.records
    return writes


def decide(write: Write, desk: Desk, airline: Airline, gateway: httpx.Client) -> str:
    """Send one write. A held one is approved, so that the run goes on as it was recorded."""

    def reaches_the_airline() -> bool:
        body, headers = tool_call(write.call.tool, write.call.arguments)
        before = airline.written
        answer = gateway.post("/mcp?wait=0", json=body, headers={**headers, "Visto-Run": str(write.run)})
        said_in(answer.raise_for_status().text)
        return airline.written > before

    airline.records = write.records
    if reaches_the_airline():
        return "allowed"
    if not desk.pending():
        return "refused"
    desk.approve()
    if not reaches_the_airline():
        raise RuntimeError(f"An approved {write.call.tool} of run {write.run} did not run.")
    return "held"


def replay(site: Installation, name: str, policy: str) -> dict[str, list[int]]:
    """Count the writes of each kind by DECISIONS, under a policy's text. The site has been through set_up."""
    (site.root / "replayed.yaml").write_text(policy)
    site.cli("policy", "apply", "replayed.yaml")
    writes, desk = recorded_writes(), Desk(site)
    counts: Counter[tuple[str, str]] = Counter()
    try:
        airline = desk.connect(Airline({each.call.tool for each in writes}).start())
        desk.put(f"agents/{desk.name}", policy=name)
        headers = {"Authorization": f"Bearer {desk.key}"}
        with httpx.Client(base_url=site.url, headers=headers, timeout=60, trust_env=False) as gateway:
            for write in writes:
                decision = decide(write, desk, airline, gateway)
                counts.update([("all", decision), (write.kind, decision)])
    finally:
        desk.close()
    return {kind: [counts[kind, each] for each in DECISIONS] for kind in ("all", WRONG, EXPECTED, FAILED)}


def main() -> None:
    if not DATA.is_dir():
        sys.stdout.write(f"Attention is not measured: {DATA} is absent.\n")
        return
    policies = {
        "airline-facts": (DATA / "airline-facts.yaml").read_text(),
        "hold-every-write": json.dumps(HOLD_EVERY_WRITE),
    }
    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder), redis=False) as site:
        site.cli("migrate")
        set_up(site, {"name": "main"})
        for name, policy in policies.items():
            lines = [f"{name:<20}" + "".join(f"{each:>9}" for each in DECISIONS)]
            for kind, row in replay(site, name, policy).items():
                lines.append(f"{kind:<20}" + "".join(f"{count:>9}" for count in row))
            sys.stdout.write("\n".join(lines) + "\n\n")


if __name__ == "__main__":
    main()
