from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from infrastructure.access.models import Token
from infrastructure.admin.safe_form import SafeFormAdmin


@admin.register(Token)
class TokenAdmin(SafeFormAdmin):
    list_display = ["name", "scope", "device", "topic", "starts_with", "created", "last_used"]
    list_filter = ["scope"]
    search_fields = ["name", "device", "topic", "starts_with"]

    def get_readonly_fields(self, request: HttpRequest, obj: Token | None = None) -> list[str]:
        return ["scope", "starts_with", "created", "last_used"] if obj else []

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if change:
            obj.save()
        else:
            obj.secret = obj.issue()

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: Any = None) -> HttpResponse:
        """Not a redirect with a message, which would put the secret in a cookie or the session."""
        context = {"title": f'The token for "{obj.name}"', "opts": self.opts, "secret": obj.secret}
        return TemplateResponse(
            request, "access/new_token.html", self.admin_site.each_context(request) | context
        )


admin.site.unregister([User, Group])


@admin.register(User)
class UserAdmin(auth_admin.UserAdmin, SafeFormAdmin):
    form = UserChangeForm
    add_form = UserCreationForm
    change_password_form = AdminPasswordChangeForm
    add_fieldsets = [(None, {"fields": ["username", "password1", "password2", "groups"]})]
    filter_horizontal = ["user_permissions"]
    list_display = ["username", "roles", "email", "first_name", "last_name", "is_active"]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("groups")

    def roles(self, user: User) -> str:
        names = ["administrator"] if user.is_superuser else sorted(map(str, user.groups.all()))
        return ", ".join(names) or "none"

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name != "groups":
            return super().formfield_for_manytomany(db_field, request, **kwargs)
        roles = "A viewer looks. An operator also handles events and publishes. An editor also changes rules."
        return db_field.formfield(
            label="Roles", help_text=roles, widget=UnfoldAdminCheckboxSelectMultipleWidget
        )

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.is_staff = obj.is_staff or not change  # the admin is the only place to log in
        super().save_model(request, obj, form, change)


@admin.register(Group)
class GroupAdmin(auth_admin.GroupAdmin, SafeFormAdmin):
    pass
