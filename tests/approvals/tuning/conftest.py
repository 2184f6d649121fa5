from tests.agents.conftest import visto  # noqa: F401
