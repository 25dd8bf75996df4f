from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "data_collection.notifications"

    def ready(self) -> None:
        from data_collection.notifications.queueing import queue_notifications
        from data_collection.recording import effects_recorded

        effects_recorded.connect(queue_notifications)
