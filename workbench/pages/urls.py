from django.urls import path

from workbench.pages import device, device_list, follow_up, home, outputs, topic

urlpatterns = [
    path("admin/", home.home, name="home"),
    path("admin/topic/", topic.topic_page, name="topic-page"),
    path("admin/topics/<int:pk>/settle/", topic.settle_doubt, name="settle-doubt"),
    path("admin/device/", device.device_page, name="device-page"),
    path("admin/devices/", device_list.device_list, name="devices-page"),
    path("admin/system/", home.system_page, name="system-page"),
    path("admin/events/<int:pk>/follow-up/", follow_up.follow_up, name="event-follow-up"),
    path("admin/output/stream/<int:pk>/", outputs.stream_output, name="stream-output"),
    path("admin/output/generator/<int:pk>/", outputs.generator_output, name="generator-output"),
]
