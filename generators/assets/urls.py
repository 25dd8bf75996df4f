from rest_framework.routers import SimpleRouter

from generators.assets.api import AssetModelViewSet, AssetTreeViewSet, AssetViewSet

router = SimpleRouter()
router.register("api/assets", AssetViewSet)
router.register("api/asset_models", AssetModelViewSet)
router.register("api/asset_trees", AssetTreeViewSet)

urlpatterns = router.urls
