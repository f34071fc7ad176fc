from tests.live.cli import fabriclab


def test_a_name_is_refused_for_a_lab_that_does_not_stay_up():
    assert "add --keep" in fabriclab("run", "absent.yml", "--name", "mine", status=2).stderr
