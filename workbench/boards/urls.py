from django.urls import path
from rest_framework.routers import SimpleRouter

from workbench.boards import views
from workbench.boards.api import BoardViewSet

router = SimpleRouter()
router.register("api/boards", BoardViewSet)

urlpatterns = [
    path("admin/board/", views.board_page, name="board-page"),
    path("admin/charts/", views.charts_page, name="charts-page"),
    *router.urls,
]
