from rest_framework.routers import SimpleRouter

from streams.api import StreamViewSet

router = SimpleRouter()
router.register("api/streams", StreamViewSet)

urlpatterns = router.urls
