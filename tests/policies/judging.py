"""Short ways to write a policy and to put a call to it."""

from pathlib import Path

from policies import files
from policies.agent_policy import PolicyViolationError, enforce_policy

ROOT = Path(__file__).parents[2]


def policy(text=""):
    return files.parse(f"name: p\nallowed_tools: ['*']\n{text}")


def rule(clauses, effect="deny", tool="book"):
    return policy(f"rules:\n- name: r\n  tool: {tool}\n  effect: {effect}\n  {clauses}")


def violation(policy, tool, arguments=None, **more):
    try:
        enforce_policy(tool, arguments or {}, policy, **more)
    except PolicyViolationError as error:
        return error
    return None


def outcome(*given, **more):
    return found.code if (found := violation(*given, **more)) else "allow"
