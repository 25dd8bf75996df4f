from django.urls import path
from rest_framework.routers import SimpleRouter

from workbench.trials import api, pages

router = SimpleRouter()
router.register("api/campaigns", api.CampaignViewSet)
router.register("api/scenarios", api.ScenarioViewSet)
router.register("api/trials", api.TrialViewSet)
router.register("api/uploads", api.UploadViewSet)

urlpatterns = [
    *router.urls,
    path("admin/campaigns/<int:pk>/", pages.campaign_page, name="campaign-page"),
    path("admin/campaigns/<int:pk>/peaks/", pages.campaign_peaks, name="campaign-peaks"),
    path("admin/campaigns/<int:pk>/report/", pages.campaign_report, name="campaign-report"),
    path("admin/campaigns/<int:pk>/rules/", pages.campaign_rules, name="campaign-rules"),
    path("admin/trials/running/", pages.running_trials, name="running-trials"),
    path("admin/trials/start/", pages.start_trial, name="start-trial"),
    path("admin/trials/<int:pk>/", pages.trial_page, name="trial-page"),
    path("admin/trials/<int:pk>/report/", pages.trial_report, name="trial-report"),
    path("admin/trials/<int:pk>/control/", pages.control_trial, name="control-trial"),
]
