from django.urls import path

from workbench.editor import views

_TRIGGERS = "admin/data_collection/trigger"

urlpatterns = [
    # At the admin's own addresses, and ahead of them, so that every link to a trigger opens the editor.
    path(f"{_TRIGGERS}/add/", views.edit_trigger),
    path(f"{_TRIGGERS}/<int:pk>/change/", views.edit_trigger),
    path("admin/editor/fields/", views.offered_fields, name="editor-fields"),
    path("admin/editor/check/", views.check_draft, name="editor-check"),
    path("admin/editor/preview/", views.preview_draft, name="editor-preview"),
    path("admin/editor/suggest/", views.suggest_numbers, name="editor-suggest"),
]
