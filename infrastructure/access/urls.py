from django.urls import path
from rest_framework.routers import SimpleRouter

from infrastructure.access import single_sign_on
from infrastructure.access.token_api import TokenViewSet

router = SimpleRouter()
router.register("api/tokens", TokenViewSet)
urlpatterns = [
    path("admin/sso/", single_sign_on.start, name="sso-start"),
    path("admin/sso/callback/", single_sign_on.finish, name="sso-callback"),
    *router.urls,
]
