from django.apps import AppConfig
from django.db.models.signals import post_migrate


class AccessConfig(AppConfig):
    name = "infrastructure.access"

    def ready(self) -> None:
        from infrastructure.access.roles import update_roles

        post_migrate.connect(update_roles, sender=self)
