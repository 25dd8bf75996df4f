"""Apache Pulsar standalone, run from the jars that pom.xml names."""

import base64
import hashlib
import hmac
import os
import secrets
import subprocess
from pathlib import Path

import httpx
import platformdirs
import yaml

from tests.servers.server import Server, program
from tests.support.services import free_port

POM = Path(__file__).with_name("pom.xml")
SMALL_AND_QUICK = ["-Xmx512m", "-XX:MaxDirectMemorySize=512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
OPENED = ["java.io", "java.nio", "java.util.zip", "jdk.internal.misc", "sun.net"]

SETTINGS = """
clusterName=standalone
bindAddress=127.0.0.1
advertisedAddress=127.0.0.1
listeningInterface=lo
allowLoopback=true
brokerServicePort={self.port}
brokerServicePortTls={self.tls_port}
webServicePort={self.admin_port}
tlsCertificateFilePath={self.certificate}
tlsKeyFilePath={self.folder}/key.pem
authenticationEnabled=true
authenticationProviders=org.apache.pulsar.broker.authentication.AuthenticationProviderToken
tokenSecretKey=file://{self.folder}/token.key
anonymousUserRole=anonymous
loadBalancerEnabled=false
managedLedgerDefaultEnsembleSize=1
managedLedgerDefaultWriteQuorum=1
managedLedgerDefaultAckQuorum=1
managedLedgerCacheSizeMB=32
dbStorage_writeCacheMaxSizeMb=32
dbStorage_readAheadCacheMaxSizeMb=32
dbStorage_rocksDB_blockCacheSize=8388608
journalPreAllocSizeMB=1
diskUsageThreshold=0.999
diskUsageWarnThreshold=0.99
"""


def settings_from_compose():
    """Those that decide which messages the broker keeps, and when it gives up a client."""
    compose = yaml.safe_load((POM.parents[2] / "docker-compose.yml").read_text())
    return "".join(
        f"{name.removeprefix('PULSAR_PREFIX_')}={value}\n"
        for name, value in compose["services"]["pulsar"]["environment"].items()
        if any(word in name for word in ("Deduplication", "Retention", "keepAlive"))
    )


def classpath():
    """Maven is asked once for each version of pom.xml."""
    digest = hashlib.sha256(POM.read_bytes()).hexdigest()[:16]
    saved = platformdirs.user_cache_path("tidegate-tests", ensure_exists=True) / f"{digest}.classpath"
    if not (saved.exists() and all(map(os.path.exists, saved.read_text().split(os.pathsep)))):
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={saved}", "-Dmdep.regenerateFile"]
        subprocess.run([program("mvn"), "--batch-mode", "--quiet", "--file", POM, *goal], check=True)
    return saved.read_text()


class Pulsar(Server):
    """It takes clients with no token too, but refuses a wrong one."""

    variable = "PULSAR_URL"

    def __init__(self):
        super().__init__()
        self.tls_port, self.admin_port, self.bookie_port = free_port(), free_port(), free_port()
        self.url = f"pulsar://127.0.0.1:{self.port}"
        self.tls_url = f"pulsar+ssl://127.0.0.1:{self.tls_port}"
        self.certificate = self.folder / "certificate.pem"
        self.token_key = secrets.token_bytes(32)

    def command(self):
        java = [program("java"), *SMALL_AND_QUICK, "-Dlog4j2.level=WARN", "-cp", classpath()]
        java += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
        java += ["--add-opens=java.management/sun.management=ALL-UNNAMED", f"-Djava.io.tmpdir={self.folder}"]
        if not self.certificate.exists():
            self._make_certificate()
            (self.folder / "token.key").write_bytes(self.token_key)
            (self.folder / "standalone.conf").write_text(SETTINGS.format(self=self) + settings_from_compose())
        options = ["--config=standalone.conf", f"--bookkeeper-port={self.bookie_port}", "-nfw", "-nss"]
        return [*java, "org.apache.pulsar.PulsarStandaloneStarter", *options]

    def _make_certificate(self):
        request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1 -keyout key.pem"
        names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", self.certificate]
        subprocess.run(
            [program("openssl"), *request.split(), *names], cwd=self.folder, capture_output=True, check=True
        )

    def admin(self, method, path, **arguments):
        url = f"http://127.0.0.1:{self.admin_port}/admin/v2/{path}"
        return httpx.request(method, url, timeout=60, trust_env=False, verify=False, **arguments)

    def answers(self):
        try:
            return self.admin("GET", "namespaces/public/default").is_success
        except httpx.TransportError:
            return False

    def start(self):
        if not self.process:
            super().start()
            # Its first topic is slow to load, and on a busy machine would outlast a client's patience.
            self.admin("PUT", "persistent/public/default/warm-up/subscription/warm-up")

    def token(self):
        def encoded(part):
            return base64.urlsafe_b64encode(part).rstrip(b"=")

        claims = encoded(b'{"alg":"HS256"}') + b"." + encoded(b'{"sub":"tidegate"}')
        return (claims + b"." + encoded(hmac.digest(self.token_key, claims, "sha256"))).decode()
