"""The data directory: the SQLite file, generated secrets and the mail outbox."""

import os
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def prepare() -> Path:
    path = Path(os.environ.get("VISTO_DATA_DIR") or "~/.visto")
    try:
        path = path.expanduser().resolve()
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError) as error:
        raise SystemExit(f"VISTO_DATA_DIR takes a directory that Visto can write to: {error}") from None
    return path


def secret(path: Path, generate: Callable[[], str]) -> str:
    """Read a secret, making it first if need be. Processes that start together get the same one."""
    if not path.exists():
        with FileLock(f"{path}.lock"):
            if not path.exists():
                write_private(path, generate())
    return path.read_text()


def read_if_there(path: Path) -> list[str]:
    try:
        return [path.read_text()]
    except OSError:
        return []


def write_private(path: Path, text: str) -> None:
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    draft.write_text(text)
    draft.replace(path)
