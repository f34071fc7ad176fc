import pytest

from fabriclab.analysis.shell import would_have_changed
from fabriclab.model.kernel import MAIN_TABLE, HopGroup, Interface, KernelState, NextHop, RouteTable

GATEWAY = HopGroup((NextHop("eth1", "10.0.0.1"),))
KERNEL = KernelState(
    {"eth1": Interface("eth1", addresses=("10.0.0.2/24", "fd00::2/64")), "br0": Interface("br0", kind="bridge")},
    {MAIN_TABLE: RouteTable.of([("0.0.0.0/0", GATEWAY), ("10.0.0.0/8", GATEWAY)])},
    sysctls={"ipv4/ip_forward": "1"},
)
EXISTS, ABSENT = "RTNETLINK answers: File exists", "RTNETLINK answers: No such process"
NO_DEVICE, NO_PROGRAM = "Cannot find device", "No such file or directory"

HARMLESS = [
    ("ip addr add 10.0.0.2/24 dev eth1", EXISTS),
    ("ip -6 a a dev eth1 fd00:0::2/64", EXISTS),
    ("ip route add default via 10.0.0.1", EXISTS),
    ("ip r add 10/8 via 10.0.0.1 dev eth1", EXISTS),
    ("route add default gw 10.0.0.1 eth1", "SIOCADDRT: File exists"),
    ("ip link add br0 type bridge", EXISTS),
    ("ip route del default", ABSENT),
    ("ip route del default dev eth0", NO_DEVICE),
    ("ip link set eth0 down", NO_DEVICE),
    ("ip link del br9", NO_DEVICE),
    ("tc qdisc del dev eth1 root", "Error: Cannot delete qdisc with handle of zero."),
    ("ip -br addr show dev eth9", NO_DEVICE),
    ("ip route get 10.9.9.9", "RTNETLINK answers: Network is unreachable"),
    ("vtysh -c 'show ip route'", "failed to connect to any daemons"),
    ("iptables -nL", NO_PROGRAM),
    ("sysctl -w net.ipv4.ip_forward=1", "permission denied"),
    ("sysctl -w net.core.rmem_max=9999999 vm.swappiness=1", "permission denied"),
    ("ethtool -K eth1 tx off", NO_PROGRAM),
    ("/usr/sbin/sshd", NO_PROGRAM),
    ("apk add iproute2", NO_PROGRAM),
    ("service ssh start", NO_PROGRAM),
    ("sh -c 'echo a:b | chpasswd; iperf3 -s'", "it did not end"),
]
HARMFUL = [
    ("ip addr add 10.0.0.2/25 dev eth1", "Error"),
    ("ip addr add 10.0.0.2/24 dev eht1", NO_DEVICE),
    ("ip addr add 10.0.0.310/24 dev eth1", "Error: any valid prefix is expected"),
    ("ip addr add 10.0.1.2/24 dev eth0", NO_DEVICE),
    ("ip addr del 10.0.0.2/24 dev eht1", NO_DEVICE),
    ("ip route add default via 10.0.0.9", EXISTS),
    ("ip route add default via 10.0.0.1 table 7", "Error"),
    ("ip -6 route add default dev eth1", "Error"),
    ("ip rout ad", "Error"),
    ("ip link add br0 type bond", EXISTS),
    ("ip link set eth1 mtu 99000", "Error: mtu greater than device maximum."),
    ("ip l s eht1 down", NO_DEVICE),
    ("sudo /sbin/tc qdisc add dev eth1 root netem loss 5%", "Error: Specified qdisc kind is unknown."),
    ("bridge vlan add vid 10 dev eth1", "Operation not supported"),
    ("brctl addif br0 eth2", NO_PROGRAM),
    ("ifconfig eth1 10.0.0.3/24", NO_PROGRAM),
    ("route add default gw 10.0.0.9", "SIOCADDRT: File exists"),
    ("sysctl -w net.ipv4.ip_foward=1", "cannot stat"),
    ("echo 1 > /proc/sys/net/ipv4/ip_foward", "cannot create"),
    ("iptables -A FORWARD -j DROP", NO_PROGRAM),
    ("nft -f /rules", NO_PROGRAM),
    ("vtysh -c 'conf t' -c 'ip rout'", "% Command incomplete"),
    ("ethtool -s eth1 speed 100", NO_PROGRAM),
    ("nv set interface swp1 link state down", NO_PROGRAM),
    ("sudo config interface shutdown Ethernet0", NO_PROGRAM),
    ("vtysh -c 'copy /lost running-config'", "% Can't open configuration file"),
    ("ipp addr add 10.0.0.3/24 dev eth1", NO_PROGRAM),
    ("ipaddr add 10.0.0.3/24 dev eth1", NO_PROGRAM),
    ("timeout 5 dhclient eth1", "exit status 124"),
    ("/opt/setup", NO_PROGRAM),
    ("bash setup.sh", NO_PROGRAM),
    ("sh -c 'sleep 99; ip link set eth1 down'", "it did not end"),
    ("configure-it", EXISTS),
]


@pytest.mark.parametrize(("command", "complaint"), HARMLESS + HARMFUL)
def test_a_failed_command_matters_if_forwarding_would_differ(command, complaint):
    assert would_have_changed(command, complaint, KERNEL) == ((command, complaint) in HARMFUL)
