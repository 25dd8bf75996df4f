"""What it takes to reach a broker and log in."""

import os
import socket
import ssl
from dataclasses import dataclass, field
from hashlib import blake2b

from gateways.mqtt.address import BrokerAddress
from infrastructure.errors import InputError
from infrastructure.outbox.addresses import is_forbidden
from infrastructure.outbox.secret_headers import PREFIX, check_references, expand_secrets

PROTOCOLS = ("5", "3.1.1")
SECRETS = ("password", "client_key")
_CERTIFICATES = ("ca_certificate", "client_certificate", "client_key")
CONNECT_SECONDS = 10.0
MAX_CONNECTIONS = 50


@dataclass(frozen=True, slots=True)
class Access:
    """The texts may name environment variables."""

    address: BrokerAddress
    protocol: str = PROTOCOLS[0]
    client_id: str = ""
    username: str = ""
    password: str = field(default="", repr=False)
    ca_certificate: str = ""
    client_certificate: str = ""
    client_key: str = field(default="", repr=False)
    connections: int = 1

    @property
    def share(self) -> str:
        """The shared subscription's name. It follows the client ID, so that no old session keeps a share."""
        digest = blake2b(self.client_id.encode(), digest_size=7).hexdigest()
        return f"tidegate{digest}" if self.connections > 1 else ""

    @property
    def session_key(self) -> str:
        """The same for as long as the broker should know the session."""
        return f"{self.address} {self.client_id}"

    def client_id_of(self, connection: int) -> str:
        return f"{self.client_id}-{connection + 1}" if connection else self.client_id

    def check(self) -> None:
        """For when it is saved, which may be in a process that lacks the variables."""
        for name in ("username", "password", *_CERTIFICATES):
            try:
                check_references(getattr(self, name))
            except InputError as mistake:
                raise mistake.under(name) from None
        for name in ("ca_certificate", "client_certificate"):
            if "PRIVATE KEY" in getattr(self, name):
                raise InputError(
                    "This holds a private key, which everyone could see here. Take it out.", name
                )
        if not (self.client_id + self.username).isprintable():
            raise InputError("The client ID and the username must be printable characters.")
        if not 1 <= self.connections <= MAX_CONNECTIONS:
            raise InputError(f"A broker has 1 to {MAX_CONNECTIONS} connections.", "connections")
        if self.password and not self.username:
            raise InputError("A password needs a username.", "username")
        if bool(self.client_certificate) != bool(self.client_key):
            raise InputError("A client certificate and its key go together. Give both.", "client_key")
        if (self.ca_certificate or self.client_certificate) and not self.address.tls:
            raise InputError("Certificates are for TLS. Start the address with mqtts://.", "address")
        if self.ca_certificate and PREFIX not in self.ca_certificate:
            self._trusting_context()
        if self.client_key and PREFIX not in self.client_certificate + self.client_key:
            self._identify(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    def expanded(self, name: str) -> str:
        try:
            return expand_secrets(getattr(self, name))
        except InputError as mistake:
            raise InputError(mistake.message.replace("the worker", "`tidegate mqtt`"), name) from None

    def tls_context(self) -> ssl.SSLContext:
        context = self._trusting_context()
        if self.client_key:
            self._identify(context)
        return context

    def open_socket(self) -> socket.socket:
        """Connects to the very addresses that were checked, so that a name cannot change in between."""
        host, port = self.address.host, self.address.port
        found = [str(each[4][0]) for each in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        found = [address for address in found if not is_forbidden(address)]  # a LAN name often has both kinds
        if not found:
            raise InputError(f"{host} is a link-local or cloud metadata address, and those are refused.")
        for address in found[:-1]:
            try:
                return socket.create_connection((address, port), CONNECT_SECONDS)
            except OSError:
                continue
        return socket.create_connection((found[-1], port), CONNECT_SECONDS)

    def _trusting_context(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cadata=self.expanded("ca_certificate") or None)
        except (ssl.SSLError, TypeError, ValueError):
            raise InputError(
                "The CA certificate is not in PEM form. Give the file's text, from -----BEGIN CERTIFICATE-----.",
                "ca_certificate",
            ) from None

    def _identify(self, context: ssl.SSLContext) -> None:
        # OpenSSL reads a key only from a file. This one is in memory.
        with open(os.memfd_create("identity"), "w", encoding="utf-8") as file:
            print(
                self.expanded("client_certificate"),
                self.expanded("client_key"),
                sep="\n",
                file=file,
                flush=True,
            )
            try:
                context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
            except ssl.SSLError:
                raise InputError(
                    "The client certificate and its key must be a matching pair in PEM form, with no passphrase.",
                    "client_key",
                ) from None
