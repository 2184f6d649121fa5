"""Readers for the session files of coding agents."""

from agents.recorded.sessions import claude_code, codex, gemini_cli
from agents.recorded.source import Reader

READERS: tuple[Reader, ...] = (claude_code, codex, gemini_cli)
