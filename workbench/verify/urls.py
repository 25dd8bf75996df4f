from rest_framework.routers import SimpleRouter

from workbench.verify.api import RequirementViewSet

router = SimpleRouter()
router.register("api/requirements", RequirementViewSet)

urlpatterns = router.urls
