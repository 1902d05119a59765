import os
import shutil
import ssl
import subprocess

import pytest

from tests.runtime.providers.loopback import HOST, open_server
from wakeline.providers.presets import PRESETS


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    """No key, URL or proxy of the developer's takes part."""
    names = [name for row in PRESETS.values() for name in row.key_variables + row.url_variables]
    for name in names + [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
async def server():
    async with open_server() as server:
        yield server


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is needed to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    command = f"""openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem
        -subj /CN={HOST} -addext subjectAltName=DNS:{HOST},DNS:localhost
        -addext keyUsage=digitalSignature,keyCertSign"""
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem"


@pytest.fixture
async def secure(server, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.tls.load_cert_chain(certificate, certificate.with_name("key.pem"))
    return server


@pytest.fixture(params=["http", "https"])
async def either(request, secure):
    """A server without TLS, and then one with it."""
    secure.url = f"{request.param}://{HOST}:{secure.port}/v1"
    if request.param == "http":
        secure.tls = None
    return secure
