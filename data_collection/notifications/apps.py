from django.apps import AppConfig
from django.db.models.signals import post_save


class NotificationsConfig(AppConfig):
    name = "data_collection.notifications"

    def ready(self) -> None:
        from data_collection.notifications.queueing import queue_notifications, resolve_ended_by_hand
        from data_collection.storing import effects_recorded

        effects_recorded.connect(queue_notifications)
        post_save.connect(resolve_ended_by_hand, "data_collection.Event")
