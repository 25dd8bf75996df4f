from django.urls import path

from streams.influx import views

urlpatterns = [
    path("ping", views.ping, name="influx-ping"),
    path("health", views.health, name="influx-health"),
    path("query", views.query, name="influx-query"),
]
