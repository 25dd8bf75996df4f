"""The SMTP session behind apprise's mail, whose own drops the server's answer for each address."""

import smtplib
from typing import Any, Self

from apprise.plugins.email import base
from apprise.plugins.email.smtp import AppriseSMTPController
from apprise.utils.parse import is_email, parse_emails

from data_collection.notifications.recipients import piece_of
from data_collection.notifications.watch import cause_of, observed_now
from infrastructure.errors import InputError


def is_mail(service: Any) -> bool:
    return isinstance(service, base.NotifyEmail)


def check_addresses(service: Any, settings: dict[str, Any]) -> None:
    """apprise drops a mistyped address without a word."""
    for written in (" ".join(settings.get("targets", ())), settings.get("cc", ""), settings.get("bcc", "")):
        found = [address for address in parse_emails(written) if is_email(address)]
        if service.invalid_targets or sum(address.count("@") for address in found) < written.count("@"):
            raise InputError("One of its recipients is not a mail address.")


class _Session(AppriseSMTPController):
    _socket: Any
    _refusal = ""  # of the connection or the login, which is then not tried again

    def __enter__(self) -> Self:
        return self  # it connects once somebody is due

    def sendmail(self, from_addr: str, to_addrs: list[str], message: str) -> bool:
        """Returns whether nobody is left to try again. A 5xx answer is final."""
        observed = observed_now()
        recipients, piece = observed.recipients, piece_of(base.NotifyEmail)
        due = [address for address in to_addrs if recipients.is_due(address, piece)]
        codes = self._hand_over(from_addr, due, message) if due else {}
        for address, code in codes.items():
            name, _, domain = address.rpartition("@")
            answer = self._refusal or f"the mail server answered {code} for {name[:1]}…@{domain}"
            if code == 250:
                recipients.took(address, piece)
            elif code >= 500:
                recipients.refused(address, answer)
            else:
                observed.cause = answer
        return all(code == 250 or code >= 500 for code in codes.values())

    def _hand_over(self, sender: str, addresses: list[str], message: str) -> dict[str, int]:
        """The SMTP code for each address. Raises OSError if there is none."""
        if not (self._socket or self._refusal):
            try:
                super().__enter__()
            except smtplib.SMTPResponseException as answer:
                if answer.smtp_code < 500:
                    raise
                self._refusal = cause_of(answer)
        if self._refusal:
            return dict.fromkeys(addresses, 554)
        try:
            others, refused = 250, self._socket.sendmail(sender, addresses, message)
        except (
            smtplib.SMTPRecipientsRefused
        ) as answer:  # all of them, or one with 421, which ends the session
            others, refused = 421, answer.recipients
        except smtplib.SMTPResponseException as answer:
            others, refused = answer.smtp_code, {}
        return {address: refused[address][0] if address in refused else others for address in addresses}


base.AppriseSMTPController = _Session  # type: ignore[misc]
