from django.urls import path

from workbench.weekly import views

urlpatterns = [
    path("admin/weekly/", views.weekly_page, name="weekly-page"),
    path("admin/weekly/advice/", views.advice_part, name="weekly-advice"),
    path("admin/weekly/export.csv", views.weekly_csv, name="weekly-csv"),
]
