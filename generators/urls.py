from rest_framework.routers import SimpleRouter

from generators.api.generators import GeneratorViewSet, RecordingViewSet, RunViewSet

router = SimpleRouter()
router.register("api/generators", GeneratorViewSet)
router.register("api/generator_runs", RunViewSet)
router.register("api/recordings", RecordingViewSet)

urlpatterns = router.urls
