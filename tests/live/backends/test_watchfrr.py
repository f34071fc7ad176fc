"""watchfrr, which FRR's own start script runs, must not hide a daemon's death."""

from fabriclab.model.scenario import StepSpec
from tests.live.backends.labs import router, shell, start, write_lab

UNTIL_REPLACED = """
old=$(cat /run/frr/staticd.pid); kill -KILL $old
timeout 50 sh -c "until [ \\$(cat /run/frr/staticd.pid) != $old ] && vtysh -d staticd -c end; do sleep 0.1; done"
"""


def test_a_daemon_that_watchfrr_has_replaced_is_reported(tmp_path):
    nodes = {"r1": router("frr.conf"), "h1": {}}
    files = {"frr.conf": "hostname r1\n", "daemons": 'watchfrr_options="--min-restart-interval 1"\n'}
    with start(write_lab(tmp_path, nodes, ["r1:eth1 h1:eth1"], files)) as live:
        shell(live, "r1", "/usr/lib/frr/frrinit.sh start >/dev/null 2>&1")
        assert live.perform(StepSpec("before")).snapshot.deaths == {}
        shell(live, "r1", UNTIL_REPLACED)
        after = live.perform(StepSpec("after")).snapshot
    assert "staticd" in after.nodes["r1"].router.daemons
    assert after.deaths["r1"].startswith("staticd died")
