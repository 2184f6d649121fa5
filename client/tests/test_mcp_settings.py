"""The settings files that `visto-mcp --config` reads."""

import json

import pytest

from visto_client import mcp_settings
from visto_client.mcp_settings import LocalServer

FILES = {"command": "npx", "args": ["-y", "files", "https://example.com/*a*/,]"], "env": {"PORT": "80"}}
ENTRY = json.dumps(FILES)


@pytest.fixture
def read(tmp_path):
    def read(content, name="mcp.json"):
        if isinstance(content, dict):
            content = json.dumps({"mcpServers": content})
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return mcp_settings.read(tmp_path / name)

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", f'\ufeff{{"theme": "dark",\r\n"mcpServers": {{"files": {ENTRY}}}}}'),
        ("a.json", f'{{// Ana\'s "own"\n"servers": {{"files": {ENTRY}, /* more\n*/ }},}}'),
        ("a.json", f'{{"mcp": {{"servers": {{"files": {ENTRY}, "off": {{"disabled": true}}}}}}}}'),
        ("a.toml", f'[mcp_servers.files]\ncommand = "npx"\nargs = {FILES["args"]}\nenv = {{PORT = 80}}'),
    ],
)
def test_each_clients_file_gives_the_same_server(read, name, text):
    assert read(text, name) == ([LocalServer("files", ["npx", *FILES["args"]], {"PORT": "80"})], [])


def test_variables_are_filled_in_and_remote_servers_named(read, monkeypatch):
    monkeypatch.setenv("TEAM", "blue")
    mine = {"command": "sh", "args": ["${TEAM}/${env:TEAM}", "${NONE:-red}", "$TEAM"], "env": {"A": "$TEAM"}}
    assert read({"my files": mine, "wiki": {"url": "https://example.com/mcp"}}) == (
        [LocalServer("my_files", ["sh", "blue/blue", "red", "$TEAM"], {"A": "blue"})],
        ["wiki"],
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n/* a\n*/ "mcpServers": oops}', "line 3 column 18"),
        ('{"mcpServers": {"a": {}, "a": {}}}', "'a' twice"),
        ("{}".encode("utf-16"), "not UTF-8"),
        ('{"servers": []}', "by name"),
        ({}, "no local server"),
        ({"a b": FILES, "a_b": FILES}, "Rename one"),
        ({"a": {"args": []}}, "'a': `command`"),
        ({"a": FILES | {"args": "-y files"}}, "must be a list"),
        ({"a": FILES | {"disabled": "false"}}, "true or false"),
        ({"a": FILES | {"excludeTools": ["delete"]}}, "excludeTools"),
        ({"a": FILES | {"env": {"A": "${input:token}"}}}, "input:token"),
        ({"a": FILES | {"env": {"A": "${VISTO_API_KEY}"}}}, "has no value"),
        ({"a": FILES, "visto": {"command": r"C:\bin\visto-mcp.exe"}}, "with no gate"),
    ],
)
def test_a_file_that_cannot_be_served_names_the_cause(read, monkeypatch, content, cause):
    monkeypatch.setenv("VISTO_API_KEY", "the-key")
    with pytest.raises(mcp_settings.Unusable, match=cause):
        read(content)
