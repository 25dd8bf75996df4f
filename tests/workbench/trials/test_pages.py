import html

from data_collection.factories import factories
from data_collection.models import Trial
from tests.workbench.trials.conftest import FLIGHTS, RULES, work

TAG = "<img src=x>"


def test_markup_stays_text(admin_client, api, campaign, upload):
    api.patch(f"/api/campaigns/{campaign.pk}/", {"name": TAG, "rules": RULES.replace("Stays upright", TAG)})
    for name in ("calm", "gusty"):
        upload(f"{TAG}{name}.ulg", (FLIGHTS / f"{name}.ulg").read_bytes())
    live = factories.TrialFactory(
        campaign=campaign, scenario__name=TAG, note=TAG, labels={TAG: TAG, "items": 1}
    )
    work()
    own, log = campaign.get_absolute_url(), Trial.objects.exclude(log="").first().get_absolute_url()
    lists = [f"/admin/data_collection/{rows}/" for rows in ("campaign", "trial", "scenario")]
    for url in (
        own,
        f"{own}peaks/",
        f"{own}report/",
        log,
        f"{log}report/",
        live.get_absolute_url(),
        "/admin/",
        *lists,
    ):
        page = admin_client.get(url).text
        assert TAG not in page and html.escape(TAG) in page, url


def test_a_mistake_in_typed_rules_keeps_the_text(admin_client, campaign):
    url = f"{campaign.get_absolute_url()}rules/"
    page = admin_client.post(url, {"rules": RULES.replace("at_most", "at_mots")}).text
    assert "Did you mean &quot;at_most&quot;" in page and "# Limits for the small quad." in page
    assert "a rules file of its own</summary>" in admin_client.post(url, {"rules": RULES}, follow=True).text
    page = admin_client.post(url, {"rules": RULES, "use_stored": ""}, follow=True).text
    assert "the stored requirements</summary>" in page


def test_a_report_leaves_no_trial_out(admin_client, api, campaign, upload):
    api.patch(f"/api/campaigns/{campaign.pk}/", {"rules": RULES})
    upload("calm.ulg")
    work()
    upload("gusty.ulg")
    url = f"{campaign.get_absolute_url()}report/"
    assert "once every trial has its verdicts" in admin_client.get(url, follow=True).text
    work()
    assert "1 of 2 runs passed" in admin_client.get(url).text


def test_a_form_numbers_a_trial_and_keeps_its_times(admin_client):
    assert admin_client.post("/admin/data_collection/trial/add/", {}).status_code == 302
    trial = Trial.objects.get()
    assert trial.number == "1.0.0" and trial.is_running
    start = {
        "start_datetime_0": f"{trial.start_datetime:%F}",
        "start_datetime_1": f"{trial.start_datetime:%T}",
    }
    admin_client.post(
        f"/admin/data_collection/trial/{trial.pk}/change/", start | {"id_major": 1, "note": "a"}
    )
    assert Trial.objects.values_list("note", "start_datetime").get() == ("a", trial.start_datetime)


def test_a_campaign_with_trials_is_not_deleted(api, campaign, upload):
    upload("calm.ulg")
    assert api.delete(f"/api/campaigns/{campaign.pk}/").status_code == 409
