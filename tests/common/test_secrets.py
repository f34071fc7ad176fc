"""Which part of a line is a secret. `S3CRET` stands for one."""

import pytest

from fabriclab.common.secrets import KEY_VARIABLE, hide_quoted, hide_secrets, secrets_in

FRR = """\
password S3CRET
enable password 8 S3CRET
 neighbor 10.0.0.1 password S3CRET
 no neighbor pass password S3CRET
 neighbor fd00::1 password a'b"c=;:S3CRET
  key-string S3CRET
 ip ospf authentication-key S3CRET 10.0.0.1
 ip ospf message-digest-key 1 md5 S3CRET
 area 1 virtual-link 10.0.0.1 authentication message-digest message-digest-key 1 md5 S3CRET
 area 1 virtual-link 10.0.0.1 authentication-key S3CRET
 ipv6 ospf6 authentication key-id 1 hash-algo hmac-sha-256 key S3CRET
 isis password clear S3CRET
 area-password md5 S3CRET authenticate snp validate
 domain-password clear S3CRET
 openfabric password md5 S3CRET
 ip rip authentication string S3CRET
 ip nhrp authentication S3CRET
 msdp peer 10.0.0.1 password S3CRET
 tcp-md5-auth S3CRET
 rpki cache 10.0.0.1 22 rtr /keys/S3CRET preference 1
 rpki cache ssh 10.0.0.1 22 rtr /keys/S3CRET preference 1"""
ABBREVIATED = """\
 nei eth1 pas S3CRET
en p S3CRET
  key-s S3CRET
  key- S3CRET
 ip ospf auth S3CRET
 ip os authentication-k S3CRET
 ip ospf me 1 m S3CRET
 ip rip a s S3CRET
 ip nh au S3CRET
 ipv6 ospf6 au k 1 h md5 k S3CRET
 isis p c S3CRET
 area-p c S3CRET
 dom m S3CRET"""
MISTYPED = """\
 neighbor eth1 pasword S3CRET
 neighbor eth1 passwrod S3CRET
 neigbor eth1 Password S3CRET
 neighbor password S3CRET
 neighbor eth1 password\tS3CRET
 neighbor eth1 passwordS3CRET
 neighbor eth1 password two S3CRET
 neighbor eth1 pass\x1bword S3CRET
  key-strng S3CRET
  keystring S3CRET
  key string S3CRET
 ip ospf authentcation-key S3CRET
! neighbor eth1 password S3CRET
!password S3CRET
#key-string S3CRET
 description the password: S3CRET"""
OTHERS = """\
username admin secret 5 S3CRET
snmp-server community S3CRET ro
snmp-server host 10.0.0.1 version 2c S3CRET
rocommunity S3CRET default
tacacs-server key S3CRET
    md5-password "S3CRET";
vtysh -c 'conf t' -c 'router bgp' -c 'neighbor x password S3CRET'
sh -c 'printf "router bgp\\npassword S3CRET" | vtysh'
sh -c 'echo root:S3CRET | chpasswd'
env BGP_PASSWORD=S3CRET /start.sh
tool --token=S3CRET
A_KEY=S3CRET PW='two S3CRET' ip route add default; login --password S3CRET
sh -c "PW=\\"two S3CRET\\"; start"
set -e; PW=S3CRET
curl https://admin:S3CRET@example.net/
curl -u admin:S3CRET example.net
ip macsec add m0 tx sa 0 pn 1 on key 01 S3CRET"""
WITHOUT = """\
service password-encryption
key chain KEYS
 key 1
hostname p
 neighbor p remote-as external
 neighbor eth1 passive
 neighbor eth1 tcp-mss 1400
 neighbor eth1 route-map pass in
 neighbor eth1 prefix-list SECRET out
 neighbor key peer-group
 passive-interface default
route-map PASSWORD permit 10
ip prefix-list pass seq 5 permit any
bgp community-list standard secret permit 65000:1
 set community 65000:1 additive
 ip ospf authentication message-digest
 ip ospf authentication key-chain KEYS
 area 0 authentication
 ip rip authentication mode md5
 rpki cache 10.0.0.1 323 preference 1
 rpki cache tcp 10.0.0.1 323 source 10.0.0.2 preference 1
ip a add 10.0.0.1/24 dev eth1
mkdir -p /run/frr
curl http://example.net:8080/ready
# to pass an option to all daemons"""


@pytest.mark.parametrize("line", "\n".join((FRR, ABBREVIATED, MISTYPED, OTHERS)).split("\n"))
def test_a_secret_is_hidden_once_and_for_all(line):
    for comparable in (False, True):
        hidden = hide_secrets(f"first\n{line}\nlast", comparable=comparable)
        assert "S3CRET" not in hidden and hidden.split("\n")[::2] == ["first", "last"]
        assert hide_secrets(hidden, comparable=comparable) == hidden


@pytest.mark.parametrize("line", WITHOUT.split("\n"))
def test_a_line_without_one_is_left_alone(line):
    assert hide_secrets(f"{line}\npassword x") == f"{line}\npassword (hidden)"


def stored(password):
    return hide_secrets(f"password {password}", comparable=True)


def test_equal_secrets_compare_equal_and_others_do_not():
    assert stored("one") == stored("one ") != stored("two")


def test_a_fingerprint_fits_wrong_guesses_too():
    assert stored("hunter375") == stored("hunter778")


def test_with_a_key_even_the_right_guess_does_not_fit(monkeypatch):
    guess = stored("one")
    monkeypatch.setenv(KEY_VARIABLE, "kept by the CI service")
    assert stored("one") != guess


def test_only_the_secret_of_a_command_is_sought_elsewhere():
    assert "S3CRET" in (found := set(secrets_in("vtysh -c 'isis password md5 S3CRET' -c 'router isis core'")))
    assert not found & {"md5", "router", "isis"}


def test_a_message_keeps_its_own_words():
    message = "the key 'exec' of the routers' file: expected a list, found \"vtysh -c 'password {}\"; see its line"
    assert hide_quoted(message.format("S3CRET'")) == message.format("(hidden)")


@pytest.mark.parametrize("line", ["env TOKEN={} ip route add default via 10.0.0.1", "sh -c 'PW={}; /setup.sh now'"])
def test_the_command_after_a_secret_variable_can_still_be_judged(line):
    assert hide_secrets(line.format("S3CRET")) == line.format("(hidden)")
    assert set(secrets_in(line.format("S3CRET"))) == {"S3CRET"}


def test_the_words_of_network_commands_are_not_sought():
    assert set(secrets_in("snmp-server host 10.0.0.1 version 2c S3CRET vrf default")) == {"S3CRET"}
