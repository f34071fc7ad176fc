import pytest

from fabriclab.backends.base import Requirement, require_all
from fabriclab.backends.netns.backend import refused_namespaces
from fabriclab.model.errors import FabriclabError


@pytest.mark.parametrize(
    ("setting", "value", "found", "advice"),
    [
        ("kernel/apparmor_restrict_unprivileged_userns", "1", "AppArmor", "apparmor_restrict_unprivileged_userns=0"),
        ("kernel/unprivileged_userns_clone", "0", "only root", "unprivileged_userns_clone=1"),
        ("user/max_net_namespaces", "0", "user.max_net_namespaces is 0", "max_net_namespaces=15000"),
        ("kernel/apparmor_restrict_unprivileged_userns", "0", "container", "--privileged"),
    ],
)
def test_a_refusal_is_traced_to_its_setting(tmp_path, setting, value, found, advice):
    (tmp_path / setting).parent.mkdir()
    (tmp_path / setting).write_text(value + "\n")
    refusal = refused_namespaces("Operation not permitted", tmp_path)
    assert found in refusal.found
    assert advice in refusal.advice


def test_only_what_is_needed_stops_a_lab():
    with pytest.raises(FabriclabError) as error:
        require_all(
            [Requirement("a", "1.0"), Requirement("b", "no", "get b", optional=True), Requirement("c", "no", "get c")]
        )
    assert str(error.value) == "c: no\n  try: get c"
