"""nginx on loopback, with TLS and a certificate of its own."""

import os
import socket
import ssl
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import httpx

from tests.support.programs import require_program
from tests.support.server import free_port, wait_until

_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    {temporary}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate certificate.pem;
        ssl_certificate_key key.pem;
        {locations}
    }}
}}
"""
_TEMPORARY = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
_CERTIFY = (
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=127.0.0.1 "
    "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
)


@contextmanager
def nginx(folder, locations):
    """Gives its `url`, its `certificate`, and in `http` a client that trusts that."""
    program = require_program("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    certify = [require_program("openssl"), *_CERTIFY.split()]
    subprocess.run(certify, cwd=folder, check=True, capture_output=True)
    port, certificate = free_port(), folder / "certificate.pem"
    temporary = " ".join(f"{kind}_temp_path {kind};" for kind in _TEMPORARY)
    config = _CONFIG.format(port=port, temporary=temporary, locations=locations)
    (folder / "nginx.conf").write_text(config)
    url, trust = f"https://127.0.0.1:{port}", ssl.create_default_context(cafile=certificate)

    def listens():
        assert process.poll() is None, (folder / "error.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        [program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]
    ) as process:
        try:
            wait_until(listens)
            with httpx.Client(base_url=url, verify=trust, timeout=120, trust_env=False) as http:
                yield SimpleNamespace(url=url, certificate=certificate, http=http)
        finally:
            process.terminate()
