"""What `freespeed status` and the metrics say of a profile's response."""

from freespeed.service.config import ANY_PORT
from tests.service.common import follow_at_once, lagging
from tests.support import run, scrape


def test_a_lag_that_the_arm_does_not_have_is_shown(sidecar):
    def status(running):
        return run("status", "--address", running.address).stdout

    assert "response" not in status(sidecar("ur5"))
    running = sidecar(lagging(0.3), metrics=ANY_PORT)
    assert "response       unchecked" in status(running)
    follow_at_once(running.address)
    assert "response       disagrees with the measured state, so it is not used" in status(running)
    values = scrape(running.metrics_address)
    assert values["freespeed_response_disagrees"] == 1
    assert values["freespeed_response_fallbacks_total"] == 1
