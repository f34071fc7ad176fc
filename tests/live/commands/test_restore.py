"""`restore` undoes what was typed into vtysh. The soak tests have more kinds of edit."""

from fabriclab import api


def test_a_saved_edit_is_undone(frr):
    with api.start("rename-before", frr=frr) as lab:
        lab.exec("spine1", ["vtysh", "-c", "show version"])
        lab.exec("leaf1", ["vtysh", "-c", "configure", "-c", "ip route 10.0.2.0/25 blackhole", "-c", "do write memory"])
        assert lab.exec("leaf1", ["grep", "10.0.2.0/25", "/etc/frr/frr.conf"]).stdout
        restored = lab.restore()
        assert restored and restored.put_back == ("leaf1",)
        assert not restored.step.routes("leaf1", "10.0.2.0/25")
        assert not lab.exec("leaf1", ["grep", "-r", "10.0.2.0/25", "/etc/frr"]).stdout
