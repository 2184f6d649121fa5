"""A driver for each runtime. `test_contract.py` puts all of them through the same cases.

A driver is a module of this package whose name does not start with `_`. It finds Visto in `VISTO_URL` and
`VISTO_API_KEY`, and has:

`play(scene)`
    Has a scripted model make the calls of `scene.turns`: those of one turn side by side, and the turns in
    order. Returns what the model was told of each call, as text and in that order, and ends the run if the
    runtime can. With `scene.wait` it stays until people have decided. Without, it returns None while a call
    is held, and the next `play` of the same scene goes on from there: by resuming what it stored in
    `scene.folder`, or, like `retrying`, by making the held calls again under new ids. After the process of
    the tool has died, it may return anything or raise. The run's `external_id` contains `scene.run`.

`CANNOT`, optional
    `{case: reason}`, for cases that have no meaning in this runtime. A case is a test's name without `test_`.

`IN_THIS_PROCESS`, optional
    True if the tool runs in the caller of `play`. The suite then gives `play` a process of its own where one
    must die or forget.

`serving(server)`, optional
    A context manager that is open during all of the driver's cases, for a process that they share.

The runtime has one tool, `send(to: str, copies: int = 1, note: str = "")`, which does what `deliver` does.
Visto may know it under a prefix, such as `mail__send`. With `scene.delegated`, the model calls the tool
`delegate`, and the turns are those of the sub-agent that this starts. What `play` returns is then not read,
unless it is None. The sub-agent's prompt is `scene.brief`.

The conversation before the turns is `scene.chat`: the user and the model speak in turn, the user first and last.
The run is on behalf of `scene.user`, if there is one. Asked to confirm a call, they give `scene.answer`.
"""

import json
import os
import pkgutil
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from visto_client import DidNotRun

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Scene:
    run: str
    folder: Path
    # A scene that does not wait has one turn.
    turns: list[list[Arguments]]
    wait: bool = True
    delegated: bool = False
    chat: tuple[str, ...] = ("Send it",)
    brief: str = "Send it"
    user: str | None = None
    # None if they do not answer.
    answer: bool | None = None

    @property
    def options(self) -> dict[str, Any]:
        """For `Visto.run`."""
        asking = {"on_behalf_of": self.user, "confirm": lambda question: self.answer} if self.user else {}
        return {"external_id": self.run, "wait": self.wait, **asking}

    @property
    def history(self) -> list[dict[str, str]]:
        return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(self.chat)]

    def as_json(self) -> str:
        """For a driver in another language."""
        return json.dumps(asdict(self), default=str)

    @property
    def sent(self) -> list[Arguments]:
        """What the tool got, each time that it started."""
        path = self.folder / "sent"
        return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


def names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


def deliver(folder: Path, to: str, copies: int = 1, note: str = "") -> str:
    """The tool. It adds its arguments to `folder/sent` as a line of JSON, and obeys four notes."""
    with (folder / "sent").open("a") as file:
        file.write(json.dumps({"to": to, "copies": copies, "note": note}) + "\n")
    if note == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if note == "refuse":
        raise DidNotRun("The post office is shut")
    if note == "fail":
        raise RuntimeError("No paper")
    return f"Sent to {to}" + (". Receipt:\nID-7" if note == "receipt" else "")


def retrying(scene: Scene, call: Callable[[Arguments], str | None]) -> list[str] | None:
    """`play` for a runtime that cannot pause. `call` makes one call under a new id, and gives None if held."""
    saved = scene.folder / "told"
    told: dict[str, str | None] = json.loads(saved.read_text()) if saved.exists() else {}

    def answer(place: str, arguments: Arguments) -> None:
        while told.get(place) is None:
            told[place] = call(arguments)
            if not scene.wait:
                return

    places: list[str] = []
    for number, turn in enumerate(scene.turns):
        its = [f"{number}.{at}" for at in range(len(turn))]
        with ThreadPoolExecutor(len(turn)) as pool:
            list(pool.map(answer, its, turn))
        saved.write_text(json.dumps(told))
        if any(told[place] is None for place in its):
            return None
        places += its
    return [str(told[place]) for place in places]
