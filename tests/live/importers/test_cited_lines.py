"""Whatever is said of a lab of switches' configs cites those files, and has none of their credentials."""

import gzip
import json
import re
import subprocess

import pytest

from tests.live.cli import fabriclab, findings_of

BGP = "nv set vrf default router bgp"
POLICY = "nv set router policy"
FILES = {
    "configs/leaf1.sh": f"""\
nv set system aaa tacacs server 5 secret Zq7tacacs
nv set interface swp1 ip address 10.1.1.1/24
nv set interface swp1-2 router adaptive-routing enable on
nv set interface swp51 router adaptive-routing enable on
nv set interface swp1 router pbr map STEER
nv set interface swp51-52 link mtu 9100
nv set router bgp autonomous-system 65001
nv set router bgp router-id 10.0.0.1
{POLICY} prefix-list RACKS rule 10 match 10.1.1.0/24
{POLICY} prefix-list RACKS rule 10 action permit
{BGP} neighbor swp51 remote-as external
{BGP} neighbor swp51 password Zq7first
{BGP} neighbor swp51 address-family ipv4-unicast policy outbound prefix-list RACKS
{BGP} neighbor swp52 remote-as external
{BGP} neighbor swp52 password Zq7second
{BGP} address-family ipv4-unicast network 10.1.1.0/24
nv set system config snippet frr.conf "ip prefix-lust X permit any"
""",
    "configs/spine1/config_db.json": json.dumps(
        {
            "DEVICE_METADATA": {"localhost": {"docker_routing_config_mode": "split"}},
            "PORT": {f"Ethernet{n}": {"admin_status": "up"} for n in (0, 4, 8)},
            "INTERFACE": {"Ethernet0": {}, "Ethernet4": {}, "Ethernet8": {}, "Ethernet8|10.1.2.1/24": {}},
            "SNMP_COMMUNITY": {"Zq7community": {"TYPE": "RO"}},
            "STP": {"GLOBAL": {"mode": "pvst"}},
        },
        indent=1,
    ),
    "configs/spine1/frr.conf": """\
frr version 7.5.1-sonic
frr defaults datacenter
log syslog
agentx
ip prefix-list UNUSED seq 5 permit 192.0.2.0/24
router bgp 65100
 neighbor Ethernet0 interface remote-as 65001
 neighbor Ethernet0 password Zq7first
 neighbor Ethernet0 description the key is in Zq7first
 neighbor Ethernet4 interface remote-as 65001
 neighbor Ethernet4 password Zq7other
 address-family ipv4 unicast
  network 10.1.2.0/24
  neighbor Ethernet4 route-map MISSING in
""",
    "cabling.csv": "device_a,port_a,device_b,port_b\nleaf1,swp51,spine1,Ethernet0\nleaf1,swp52,spine1,Ethernet4\n",
    "lab.yml": """\
version: 1
name: cited
configs: configs
cabling: cabling.csv
waivers:
  - {code: untranslated, line: "nv set interface swp1 router pbr *", reason: for servers only}
  - {code: rejected-line, line: "ip prefix-lust *", reason: planted}
""",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`new` is a run after three edits, and `change` compares it with the committed files."""
    folder = tmp_path_factory.mktemp("cited")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for command in ("init -q", "add .", "-c user.name=me -c user.email=me@example.com commit -qm fabric"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    edit(folder / "configs/leaf1.sh", "action permit", "action deny")
    edit(folder / "configs/leaf1.sh", "map STEER", "map OTHER")
    edit(folder / "configs/spine1/config_db.json", "pvst", "mst")
    fabriclab("run", "lab.yml", "--out", "new", cwd=folder, status=1)
    fabriclab("diff", "lab.yml@HEAD", "new", "--out", "change", cwd=folder, status=1)
    return folder


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def stored(folder):
    files = [path for name in ("new", "change") for path in (folder / name).rglob("*") if path.is_file()]
    return {path: (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode() for path in files}


def test_a_stored_run_cites_the_users_lines(folder):
    result = json.loads(fabriclab("report", "new", "--format", "json", cwd=folder, status=1).stdout)
    findings = [each for scenario in result["scenarios"] for each in findings_of(scenario)]
    cited = {(each["code"], at["file"], at["line"]) for each in findings for at in each["locations"]}
    assert cited >= {
        ("password-mismatch", "configs/leaf1.sh", 15),
        ("password-mismatch", "configs/spine1/frr.conf", 11),
        ("undefined-policy", "configs/spine1/frr.conf", 14),
        ("rejected-line", "configs/leaf1.sh", 17),
        ("untranslated", "configs/leaf1.sh", 5),
        ("not-emulated", "configs/leaf1.sh", 3),
        ("not-emulated", "configs/leaf1.sh", 4),
    }
    for at in (at for each in findings for at in each["locations"] if not at["file"].endswith(".json")):
        assert at["text"].removesuffix("(hidden)") in (folder / at["file"]).read_text().splitlines()[at["line"] - 1]
    assert {each["code"] for each in findings if each["waived"]} == {"untranslated", "rejected-line"}
    assert not {"wrong-release", "unused-waiver"} & {each["code"] for each in findings}
    assert sum("adaptive-routing" in each["message"] for each in findings) == 1


def test_why_and_coverage_cite_them(folder):
    answer = " ".join(fabriclab("why", "new", "spine1", "10.1.1.0/24", cwd=folder).stdout.split())
    assert f"`{POLICY} prefix-list RACKS rule 10 " in answer
    assert f"`{BGP} neighbor swp52 password (hidden)` (configs/leaf1.sh:15)" in answer
    lcov = (folder / "new/coverage.lcov").read_text()
    assert re.search(r"SF:configs/leaf1.sh\nDA:(9|10),1\n", lcov)
    assert "SF:configs/spine1/frr.conf\nDA:5,0\n" in lcov


def test_a_diff_shows_the_lines_that_were_edited(folder):
    summary = " ".join((folder / "change/summary.md").read_text().split())
    assert f"- {POLICY} prefix-list RACKS rule 10 action permit (HEAD:configs/leaf1.sh:10)" in summary
    assert f"+ {POLICY} prefix-list RACKS rule 10 action deny (configs/leaf1.sh:10)" in summary
    assert "+ nv set interface swp1 router pbr map OTHER (configs/leaf1.sh:5)" in summary
    assert "+ STP (configs/spine1/config_db.json:" in summary


def test_no_report_has_generated_text_and_nothing_has_a_credential(folder):
    files = stored(folder)
    assert {path.name for path in files} >= {"junit.xml", "summary.md", "report.html", "recording.json.gz"}
    for path, text in files.items():
        assert "Zq7" not in text, path
        assert "/fabriclab-" not in text, path
        if path.suffix != ".gz":
            generated = r"leaf1/(frr.conf|daemons)|/etc/frr|ip link |ip prefix-list RACKS seq|neighbor swp5\d interface"
            assert not re.search(generated, text), path
        if path.name in ("junit.xml", "summary.md", "report.html"):
            assert "stood in for the vendor" in text, path
