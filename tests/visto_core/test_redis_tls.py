import shutil
import subprocess

import pytest
from kombu import Connection
from kombu.exceptions import OperationalError

from tests.servers import eventually, free_port
from visto.installation import environment

pytestmark = pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not installed")


@pytest.fixture
def port(authority, tmp_path):
    pem, log, port = tmp_path / "redis.pem", tmp_path / "redis.log", free_port()
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
    tls = ["--tls-port", str(port), "--tls-cert-file", pem, "--tls-key-file", pem, "--tls-auth-clients", "no"]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", "0", "--save", "", "--logfile", log, *tls]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            eventually(lambda: log.exists() and "Ready to accept" in log.read_text())
            yield port
        finally:
            server.kill()


def test_rediss_checks_the_certificate_and_its_name_unless_told_not_to(port, authority, monkeypatch):
    def connects(host, query=""):
        monkeypatch.setenv("REDIS_URL", f"rediss://{host}:{port}/0{query}")
        with Connection(environment.redis_url("REDIS_URL")) as broker:
            try:
                return broker.ensure_connection(max_retries=0).connected
            except OperationalError as error:
                assert "certificate verify failed" in str(error)  # noqa: PT017
                return False

    trusting = f"?ssl_ca_certs={authority.file}"
    assert (connects("localhost"), connects("127.0.0.1", trusting)) == (False, False)
    assert (connects("localhost", trusting), connects("127.0.0.1", "?ssl_cert_reqs=none")) == (True, True)


def test_a_misspelt_check_is_refused(monkeypatch):
    monkeypatch.setenv("REDIS_URL", "rediss://cache/0?ssl_cert_reqs=require")
    with pytest.raises(SystemExit, match="REDIS_URL"):
        environment.redis_url("REDIS_URL")
