import errno

import pytest

from fabriclab.harness.kernel.firewall import reading


def failing(monkeypatch, code):
    def connect(*_):
        raise OSError(code, "")

    monkeypatch.setattr(reading, "Netlink", connect)
    monkeypatch.setattr(reading, "legacy_tables", lambda _: ())


@pytest.mark.parametrize("code", [errno.EPROTONOSUPPORT, errno.EINVAL])
def test_a_kernel_without_nftables_has_no_such_firewall(monkeypatch, code):
    failing(monkeypatch, code)
    assert reading.read_firewall(-1, {}) is None


@pytest.mark.parametrize("code", [errno.EBUSY, errno.ENOBUFS, errno.EPERM])
def test_a_firewall_that_cannot_be_listed_is_not_taken_for_none(monkeypatch, code):
    failing(monkeypatch, code)
    with pytest.raises(OSError):
        reading.read_firewall(-1, {})
