from approvals.notifications.models import Delivery
from tests.approvals.notifications.conftest import add_channel
from visto.demo import samples


def test_an_email_channel_reaches_the_sample_people_who_decide(db):
    add_channel()
    samples.load()
    assert set(Delivery.objects.values_list("person__email", flat=True)) == {
        "admin@example.com",
        "operator@example.com",
    }
