from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.admin import TabularInline
from unfold.decorators import display
from unfold.forms import PaginationInlineFormSet
from unfold.widgets import (
    UnfoldAdminPasswordWidget,
    UnfoldAdminTextareaWidget,
    UnfoldAdminTextInputWidget,
    UnfoldBooleanWidget,
)

from gateways.mqtt.access import SECRETS
from gateways.mqtt.health import health_of
from gateways.mqtt.models import Broker, Subscription
from gateways.mqtt.subscription import SubscriptionRule, check_beside
from infrastructure.admin.display import CODE_STYLE, NOTHING, code, moment
from infrastructure.admin.validated import ValidatedAdmin, ValidatedForm
from infrastructure.errors import InputError

_PEM = {"rows": 3, "style": CODE_STYLE, "spellcheck": "false"}
_COLOURS = {"connected": "success", "connecting": "info", "failing": "danger"}


class _UnechoedTextarea(UnfoldAdminTextareaWidget):
    render_value = False

    def format_value(self, value: Any) -> None:
        """A page that comes back with a mistake does not hold the key."""


class BrokerForm(ValidatedForm):
    # Not the model's fields, so that no page has a way to show what is stored.
    new_password = forms.CharField(
        label="Password",
        required=False,
        strip=False,
        help_text=Broker._meta.get_field("password").help_text,
        widget=UnfoldAdminPasswordWidget(attrs={"autocomplete": "new-password"}),
    )
    new_client_key = forms.CharField(
        label="Client key",
        required=False,
        help_text=Broker._meta.get_field("client_key").help_text,
        widget=_UnechoedTextarea(attrs=_PEM),
    )
    remove_password = forms.BooleanField(
        label="Remove the password", required=False, widget=UnfoldBooleanWidget
    )
    remove_client_key = forms.BooleanField(
        label="Remove the client key", required=False, widget=UnfoldBooleanWidget
    )

    class Meta:
        widgets = {
            name: UnfoldAdminTextareaWidget(attrs=_PEM) for name in ("ca_certificate", "client_certificate")
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in SECRETS:
            if getattr(self.instance, name):
                self.fields[f"new_{name}"].widget.attrs["placeholder"] = "Leave empty to keep the stored one"

    def clean(self) -> None:
        for name in SECRETS:
            if (given := self.cleaned_data.get(f"new_{name}", "")) or self.cleaned_data.get(f"remove_{name}"):
                setattr(self.instance, name, given)
        super().clean()

    def _update_errors(self, errors: ValidationError) -> None:
        found = errors.update_error_dict({})
        super()._update_errors(
            ValidationError({f"new_{at}" if at in SECRETS else at: found[at] for at in found})
        )


class SubscriptionFormSet(PaginationInlineFormSet):
    def clean(self) -> None:
        super().clean()
        rules: list[SubscriptionRule] = []
        for form in self.forms:
            if form.is_valid() and form.cleaned_data and not form.cleaned_data.get("DELETE"):
                try:
                    check_beside(form.instance.to_rule(), rules)
                    self.instance.check_against_twins([form.instance.to_rule()])
                except InputError as mistake:
                    form.add_error("filter", mistake.message)
                rules.append(form.instance.to_rule())

    def save_existing_objects(self, commit: bool = True) -> Any:
        """Old filters go first, so that none stands in the way of a new one."""
        Subscription.objects.filter(
            pk__in=[form.instance.pk for form in self.initial_forms if form.has_changed()]
        ).delete()
        return super().save_existing_objects(commit)


class SubscriptionInline(TabularInline):
    model = Subscription
    form = ValidatedForm
    formset = SubscriptionFormSet
    hide_title = True

    def get_extra(self, request: HttpRequest, obj: Broker | None = None, **kwargs: Any) -> int:
        return 0 if obj else 1

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        examples = {"filter": "fleet/{device}/temp", "topic": "optional"}
        if db_field.name in examples:
            attrs = {"style": CODE_STYLE, "placeholder": examples[db_field.name]}
            kwargs["widget"] = UnfoldAdminTextInputWidget(attrs=attrs)
        return super().formfield_for_dbfield(db_field, request, **kwargs)


@admin.register(Broker)
class BrokerAdmin(ValidatedAdmin):
    form = BrokerForm
    keeps_fresh = True
    inlines = [SubscriptionInline]
    list_display = ["name", "address", "filters", "state", "problem"]
    search_fields = ["name", "address"]
    readonly_fields = ["state", "problem", "connected_since", "client_id_in_use"]

    def get_fieldsets(self, request: HttpRequest, obj: Broker | None = None) -> Any:
        def secret(name: str) -> list[str]:
            if obj and not self.has_change_permission(request, obj):
                return []
            return [f"new_{name}", f"remove_{name}"] if obj and getattr(obj, name) else [f"new_{name}"]

        status = {"fields": self.readonly_fields}
        certificates = ["ca_certificate", "client_certificate", *secret("client_key")]
        return [
            *([("Status", status)] if obj else []),
            (None, {"fields": ["name", "address", "is_active"]}),
            ("Login", {"fields": ["username", *secret("password")]}),
            ("Certificates, for TLS", {"fields": certificates, "classes": ["collapse"]}),
            (
                "Protocol, client ID and connections",
                {"fields": ["protocol", "client_id", "connections"], "classes": ["collapse"]},
            ),
        ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Broker]:
        return super().get_queryset(request).prefetch_related("subscriptions")

    @admin.display(description="Subscriptions")
    def filters(self, broker: Broker) -> str:
        return code("\n".join(rule.filter for rule in broker.to_rules()), 200)

    @display(description="State", label=_COLOURS)
    def state(self, broker: Broker) -> str:
        return health_of(broker).state

    def problem(self, broker: Broker) -> str:
        return health_of(broker).problem or NOTHING

    def connected_since(self, broker: Broker) -> str:
        return moment(broker.session.connected_since if self.state(broker) == "connected" else None)

    @admin.display(description="Client ID in use")
    def client_id_in_use(self, broker: Broker) -> str:
        access = broker.to_access(broker.session.name)
        return code("\n".join(map(access.client_id_of, range(access.connections))), 2000)
