from rest_framework.routers import SimpleRouter

from data_collection.api.event_deletions import EventDeletionViewSet
from data_collection.api.events import EventTypeViewSet, EventViewSet
from data_collection.api.poses import PoseSourceViewSet, PoseViewSet
from data_collection.api.triggers import (
    ConditionVariableViewSet,
    RequestedDataViewSet,
    TriggerVersionViewSet,
    TriggerViewSet,
)

router = SimpleRouter()
router.register("api/condition_variables", ConditionVariableViewSet)
router.register("api/requested_data", RequestedDataViewSet)
router.register("api/triggers", TriggerViewSet)
router.register("api/trigger_versions", TriggerVersionViewSet)
router.register("api/event_types", EventTypeViewSet)
router.register("api/events", EventViewSet)
router.register("api/event_deletions", EventDeletionViewSet)
router.register("api/pose_sources", PoseSourceViewSet)
router.register("api/poses", PoseViewSet)

urlpatterns = router.urls
