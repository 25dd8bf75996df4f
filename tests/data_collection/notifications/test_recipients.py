"""A URL with several recipients, of whom some fail."""

import email
import smtplib

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from data_collection.notifications.models import Notification
from infrastructure.outbox.models import Delivery
from infrastructure.outbox.queue import send_again
from tests.data_collection.notifications.test_delivery import drain, end, fire, opened
from tests.support.services import free_port

pytestmark = [pytest.mark.django_db, pytest.mark.filterwarnings("ignore:.*(AUTH|login_data)")]
FIRED, ENDED = "Hot on r7: fired", "Hot on r7: ended"


class MailServer:
    def __init__(self):
        self.port = free_port()
        self.reset()

    def reset(self):
        self.answers, self.asked, self.subjects = {}, [], {}

    async def handle_RCPT(self, server, session, envelope, address, options):
        name = address.partition("@")[0]
        self.asked.append(name)
        if name not in self.answers:
            envelope.rcpt_tos.append(name)
        return self.answers.get(name, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        for name in () if "DATA" in self.answers else envelope.rcpt_tos:
            self.subjects.setdefault(name, []).append(email.message_from_bytes(envelope.content)["Subject"])
        return self.answers.get("DATA", "250 OK")

    def log_in(self, server, session, envelope, mechanism, given):
        self.asked.append("AUTH")
        return AuthResult(success=given.password == b"right", handled=False)

    def url(self, recipients, login=""):
        return f"mailto://{login}127.0.0.1:{self.port}?from=gate@example.org&{recipients}".replace(
            "@x", "@example.org"
        )


@pytest.fixture(scope="module")
def running():
    server = MailServer()
    controller = Controller(
        server, "127.0.0.1", server.port, authenticator=server.log_in, auth_require_tls=False
    )
    controller.start()
    yield server
    controller.stop()


@pytest.fixture
def mail(running):
    running.reset()
    return running


def keep_trying():
    for _ in range(5):
        drain(later=True)


@pytest.mark.parametrize(
    "recipients", ["to=ann@x,bob@x,cy@x", "to=ann@x&cc=bob@x,cy@x", "to=bob@x,cy@x&bcc=ann@x"]
)
def test_an_unknown_recipient_is_final_and_the_others_have_one_copy(notify, mail, recipients):
    notify(service_url=mail.url(recipients))
    mail.answers["bob"] = "550 No such user"
    fire(opened())
    keep_trying()
    assert (mail.subjects, mail.asked.count("bob")) == ({"ann": [FIRED], "cy": [FIRED]}, 1)
    error = Delivery.objects.get(state="failed").last_error
    assert "550 for b…@example.org" in error and "others have it" in error


def test_sending_again_reaches_only_the_corrected_recipient_and_then_everyone(notify, mail):
    notification = notify(service_url=mail.url("to=ann@x,bbo@x"))
    mail.answers["bbo"] = "550 No such user"
    fire(opened())
    drain()
    notification.service_url = mail.url("to=ann@x,bob@x")
    notification.save()
    for copies in (1, 2):
        send_again(Delivery.objects.all())
        drain()
        assert mail.subjects == {"ann": [FIRED] * copies, "bob": [FIRED] * copies}


@pytest.mark.parametrize("answer", ["450 Greylisted", "452 Mailbox full"])
def test_a_recipient_who_must_wait_delays_nobody_and_then_has_all_in_order(notify, mail, answer):
    notify(service_url=mail.url("to=ann@x,bob@x,cy@x"))
    mail.answers |= {"bob": answer, "cy": "550 No such user"}
    fire(event := opened())
    keep_trying()
    end(event)
    drain(later=True)
    assert mail.subjects == {"ann": [FIRED, ENDED]}
    del mail.answers["bob"]
    for _ in range(4):
        keep_trying()
    assert mail.subjects == {"ann": [FIRED, ENDED], "bob": [FIRED, ENDED]}
    assert mail.asked.count("cy") == 2
    assert not Delivery.objects.filter(state="pending")


def test_a_long_backlog_for_one_recipient_goes_out_as_soon_as_they_are_back(notify, mail):
    notify(service_url=mail.url("to=ann@x,bob@x"), group_for="0s")
    mail.answers["bob"] = "452 Mailbox full"
    for number in range(6):
        fire(opened(f"r{number}"))
        drain(later=True)
    Delivery.objects.filter(device="r0").update(setbacks=1000)  # it has been tried for hours
    mail.answers.clear()
    drain(later=True)
    assert mail.subjects["bob"] == mail.subjects["ann"] == [f"Hot on r{n}: fired" for n in range(6)]


def test_a_server_that_hangs_up_after_accepting_an_address_has_not_delivered(notify, mail):
    notify(service_url=mail.url("to=ann@x&cc=bob@x"))
    mail.answers["bob"] = "421 Shutting down"
    fire(opened())
    drain()
    mail.answers.clear()
    keep_trying()
    assert mail.subjects == {"ann": [FIRED], "bob": [FIRED]}


@pytest.mark.parametrize(("answer", "state"), [("554 Spam", "failed"), ("451 Later", "pending")])
def test_the_answer_to_the_message_itself_counts_too(notify, mail, answer, state):
    notify(service_url=mail.url("to=ann@x"))
    mail.answers["DATA"] = answer
    fire(opened())
    drain()
    assert answer[:3] in Delivery.objects.get(state=state).last_error


def test_a_wrong_password_is_tried_once(notify, mail):
    with smtplib.SMTP("127.0.0.1", mail.port) as client, pytest.raises(smtplib.SMTPAuthenticationError):
        client.login("gate", "wrong")
    one_login = list(mail.asked)
    mail.reset()
    notify(service_url=mail.url("to=ann@x,bob@x", login="gate:wrong@"))
    fire(opened())
    keep_trying()
    assert mail.asked == one_login
    assert "user or password" in Delivery.objects.get(state="failed").last_error


@pytest.mark.parametrize("recipients", ["to=ann@x,bob@", "to=bob", "to=ann@x&cc=cy@x,bob@"])
def test_an_address_that_apprise_would_drop_is_refused(api, mail, recipients):
    answer = api.post("/api/notifications/", {"name": "a", "service_url": mail.url(recipients)})
    assert "not a mail address" in answer.text and not Notification.objects.exists()


def titles(receiver, topic):
    return [post.json["title"] for post in receiver.posts if post.json["topic"] == topic]


@pytest.mark.parametrize(("status", "state"), [(500, "delivered"), (403, "failed")])
def test_one_failing_topic_floods_no_other(notify, receiver, status, state):
    notify(service_url=f"ntfy://127.0.0.1:{receiver.port}/good/bad?mode=private")
    receiver.answer = lambda post: status if post.json["topic"] == "bad" else 200
    fire(opened())
    keep_trying()
    receiver.answer = lambda post: 200
    keep_trying()
    assert titles(receiver, "good") == [FIRED]
    assert Delivery.objects.get().state == state


def test_each_piece_of_a_long_message_is_sent_once(notify, receiver):
    notify(
        service_url=f"ntfy://127.0.0.1:{receiver.port}/a?mode=private&overflow=split", body="{values}" * 40
    )
    receiver.answer = lambda post: 500 if len(receiver.posts) == 2 else 200
    fire(opened(values={"text": "x" * 290}))
    keep_trying()
    assert [title[-5:] for title in titles(receiver, "a")] == ["[1/2]", "[2/2]", "[2/2]"]
