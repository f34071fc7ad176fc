import errno

import pytest

from fabriclab.harness.kernel import nftables


def failing(monkeypatch, code):
    def connect(*_):
        raise OSError(code, "")

    monkeypatch.setattr(nftables, "Netlink", connect)


@pytest.mark.parametrize("code", [errno.EPROTONOSUPPORT, errno.EINVAL])
def test_a_kernel_without_nftables_has_no_such_firewall(monkeypatch, code):
    failing(monkeypatch, code)
    assert nftables.firewall_tables(-1) == {}


@pytest.mark.parametrize("code", [errno.EBUSY, errno.ENOBUFS, errno.EPERM])
def test_a_firewall_that_cannot_be_listed_is_not_taken_for_none(monkeypatch, code):
    failing(monkeypatch, code)
    with pytest.raises(OSError):
        nftables.firewall_tables(-1)
