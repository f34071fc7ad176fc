import pytest

from fabriclab.backends.frr import enabled_daemons

ALWAYS = ["mgmtd", "zebra", "staticd"]


@pytest.mark.parametrize(
    ("text", "more"),
    [
        ("", []),
        ("zebra=no\nstaticd=no\nbgpd=no\nospfd=0\nisisd=\n", []),
        ("bgpd=yes\nbfdd=1\n", ["bfdd", "bgpd"]),
        ("bgpd=yes\r\nospfd=no\r\n", ["bgpd"]),
        ("bgpd=\"yes\"\nospfd='no'\nisisd=no # later\n", ["bgpd"]),
        ("#bgpd=yes\n  export ospfd=yes", ["ospfd"]),
        ("bgpd=yes\nbgpd=no\n", []),
    ],
)
def test_daemons_that_run(text, more):
    assert list(enabled_daemons(text)) == ALWAYS + more


def test_options_follow_the_global_ones_and_the_profile():
    text = """bgpd=yes
frr_global_options="-P 0"
frr_profile="datacenter"
bgpd_options="   -A 127.0.0.1"# no space before this comment
bgpd_options="$bgpd_options -e 4"
"""
    assert enabled_daemons(text)["bgpd"] == ["-P", "0", "-F", "datacenter", "-A", "127.0.0.1", "-e", "4"]


def test_shell_code_is_not_run(tmp_path):
    marker = tmp_path / "ran"
    daemons = enabled_daemons(f'touch {marker}\nzebra_options="$(touch {marker})"\nall_wrap="touch {marker};"\n')
    assert daemons["zebra"] == ["$(touch", f"{marker})"]
    assert not marker.exists()


def test_a_variable_cannot_grow_without_end():
    options = enabled_daemons("a=x\n" + "a=$a$a\n" * 64 + "zebra_options=$a\n")["zebra"]
    assert options == ["x" * 4096]
