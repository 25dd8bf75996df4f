"""No test here opens a connection to anything but its own receiver."""

import socket

import pytest

from infrastructure.errors import InputError
from infrastructure.outbox.addresses import check_url
from infrastructure.outbox.http import post
from infrastructure.outbox.kind import Refused

LINK_LOCAL = ["169.254.7.7", "0xA9FE0707", "2851997447", "169.254.1799", "[fe80::1]", "[fe80::1%25eth0]"]
DISGUISED = ["[::ffff:169.254.7.7]", "[64:ff9b::a9fe:707]", "[fd00:ec2::254]", "１６９.２５４.７.７"]


@pytest.fixture
def network(monkeypatch, receiver):
    """Names resolve from `network.names`, and a connection to anything but the receiver is never made."""
    resolve, connect = socket.getaddrinfo, socket.socket.connect

    class Network:
        names = {}
        tried = []

    def look_up(host, port, *more, **options):
        answers = None if options.get("flags") == socket.AI_NUMERICHOST else Network.names.get(host)
        hosts = next(answers) if answers else [host]
        numeric = {"type": socket.SOCK_STREAM, "flags": socket.AI_NUMERICHOST}
        return [found for each in hosts for found in resolve(each, port, **numeric)]

    def only_to_the_receiver(self, address):
        Network.tried.append(address[0])
        assert address == ("127.0.0.1", receiver.port)
        return connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(socket.socket, "connect", only_to_the_receiver)
    return Network


@pytest.mark.parametrize("host", LINK_LOCAL + DISGUISED)
def test_a_link_local_address_is_refused_on_save_in_any_spelling(host):
    with pytest.raises(InputError, match="link-local"):
        check_url(f"http://{host}/hook")


@pytest.mark.parametrize(
    "url", ["http://localhost:9/a", "https://10.0.0.5/a?b=c", "http://[::1]/", "http://bücher.example"]
)
def test_local_and_private_addresses_are_fine(url):
    assert check_url(url) is None


@pytest.mark.parametrize(
    "url",
    [
        "example.org",
        "file:///x",
        "http://",
        "http://a:99999",
        "http://a/b c",
        "http://a/\n",
        "http://[x",
        "http://a..b",
    ],
)
def test_what_is_no_web_address_is_refused(url):
    with pytest.raises(InputError, match="not a web address"):
        check_url(url)


def test_a_password_in_the_url_is_refused():
    with pytest.raises(InputError, match="secret header"):
        check_url("https://me:hunter2@example.org/")


def test_a_name_that_resolves_to_a_link_local_address_gets_no_connection(network):
    network.names["hook.test"] = iter([["169.254.7.7", "fe80::1"]])
    with pytest.raises(Refused, match="link-local"):
        post("http://hook.test/", b"{}", {})
    assert network.tried == []


def test_the_address_that_was_checked_is_the_one_connected_to(network, receiver):
    network.names["hook.test"] = iter([["169.254.7.7", "127.0.0.1"], ["169.254.7.7"]])
    post(f"http://hook.test:{receiver.port}/", b"{}", {})
    assert network.tried == ["127.0.0.1"]
    assert receiver.posts[0].headers["Host"] == f"hook.test:{receiver.port}"
