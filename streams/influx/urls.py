from django.urls import path

from streams.influx import views

urlpatterns = [
    path("ping", views.ping, name="influx-ping"),
    path("write", views.write, name="influx-write"),
    path("api/v2/write", views.write, {"second_version": True}, name="influx-write-v2"),
    path("query", views.query, name="influx-query"),
]
