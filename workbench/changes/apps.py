from django.apps import AppConfig


class ChangesConfig(AppConfig):
    name = "workbench.changes"
    verbose_name = "Logs"

    def ready(self) -> None:
        from workbench.changes.watching import watch_rules

        watch_rules()
