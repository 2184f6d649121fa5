"""Chroma, which publishes its OpenAPI file, added by one command and used through the gate."""

import json
import os
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.servers import eventually, free_port

POLICY = {"name": "main", "allowed_tools": ["*"], "human_approval_required": ["db__delete_collection"]}
PLACE = {"tenant": "default_tenant", "database": "default_database"}


@pytest.fixture
def chroma(desk, tmp_path):
    environment, port = tmp_path / "chroma", free_port()
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, environment], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--python", environment, "chromadb==1.5.*"], check=True)
    program = [environment / "bin/chroma", "run", "--path", tmp_path / "data"]
    url = f"http://127.0.0.1:{port}"

    def is_up():
        try:
            return httpx.get(f"{url}/api/v2/heartbeat", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(
        [*program, "--host", "127.0.0.1", "--port", str(port)],
        env={**os.environ, "ANONYMIZED_TELEMETRY": "False"},
        stdout=subprocess.DEVNULL,
    ) as server:
        try:
            eventually(is_up)
            yield url
        finally:
            server.kill()


def test_a_collection_is_filled_searched_and_deleted_only_once_approved(desk, chroma):
    def call(tool, **arguments):
        return desk.call(f"db__{tool}", **PLACE, **arguments)

    desk.site.cli("upstream", "add", "db", "--openapi", f"{chroma}/openapi.json")
    desk.put("policies/main", text=json.dumps(POLICY))
    desk.put(f"agents/{desk.name}", upstreams=["db"])
    paths = httpx.get(f"{chroma}/openapi.json", trust_env=False).json()["paths"]
    assert len(desk.talk(lambda client: client.list_tools()).tools) == sum(map(len, paths.values()))

    notes = json.loads(call("create_collection", name="notes", metadata=None))["id"]
    call("collection_add", collection_id=notes, ids=["a", "b"], embeddings=[[0.1, 1], [1, 0.1]])
    found = call("collection_query", collection_id=notes, query_embeddings=[[0.9, 0]], n_results=1)
    assert json.loads(found)["ids"] == [["b"]]

    assert "pending" in call("delete_collection", collection_id="notes")
    assert call("count_collections") == "1"
    desk.approve()
    call("delete_collection", collection_id="notes")
    assert call("count_collections") == "0"
    assert call("get_collection", collection_id="notes").startswith("!HTTP 404")
    assert desk.statuses() == ["succeeded"] * 6 + ["failed"]
