<?xml version='1.0' encoding='utf-8'?>
<testsuites name="kept" tests="14" failures="2" errors="0" skipped="0">
  <testsuite name="kept.diff" tests="14" failures="2" errors="0" skipped="0">
    <testcase classname="kept.diff" name="diff: observation">
      <system-out>note  No change was traced to the edits on wan.</system-out>
    </testcase>
    <testcase classname="kept.diff" name="diff: unreachable" />
    <testcase classname="kept.diff" name="diff: failure" />
    <testcase classname="kept.diff" name="diff: reachable" />
    <testcase classname="kept.diff" name="diff: leaked" />
    <testcase classname="kept.diff" name="diff: withdrawn" />
    <testcase classname="kept.diff" name="diff: paths">
      <failure message="paths  10.0.2.0/24 and fd00:0:0:2::/64 on leaf1: via spine1(eth1), spine1(eth2), spine2(eth3), spine2(eth4) -&gt; via spine1(eth1), spine1(eth2)">regression  paths  10.0.2.0/24 and fd00:0:0:2::/64 on leaf1: via spine1(eth1), spine1(eth2), spine2(eth3), spine2(eth4) -&gt; via spine1(eth1), spine1(eth2)
  cause   Starts at leaf1, leaf2 and spine2
          @ leaf1
          - neighbor eth3 interface peer-group UP-800G    (leaf1/frr.conf:96, in router bgp)
          - neighbor eth4 interface peer-group UP-400G    (leaf1/frr.conf:98, in router bgp)
          - interface eth5    (leaf1/frr.conf:120)
          - ipv6 address fe80::1:1/64    (leaf1/frr.conf:121, in interface eth5)
          - neighbor eth5 interface remote-as 64512    (leaf1/frr.conf:124, in router bgp)
          - neighbor eth5 activate    (leaf1/frr.conf:126, in router bgp, ipv4 unicast)
          - neighbor eth5 soft-reconfiguration inbound    (leaf1/frr.conf:127, in router bgp, ipv4 unicast)
          - neighbor eth5 route-map FROM-EXTERNAL in    (leaf1/frr.conf:128, in router bgp, ipv4 unicast)
          - ... and 8 more lines
          + interface eth3    (leaf1/frr.conf:116)
          + ipv6 address fe80::1:1/64    (leaf1/frr.conf:117, in interface eth3)
          + neighbor eth3 interface remote-as 64512    (leaf1/frr.conf:120, in router bgp)
          + neighbor eth3 activate    (leaf1/frr.conf:122, in router bgp, ipv4 unicast)
          + neighbor eth3 soft-reconfiguration inbound    (leaf1/frr.conf:123, in router bgp, ipv4 unicast)
          + neighbor eth3 route-map FROM-EXTERNAL in    (leaf1/frr.conf:124, in router bgp, ipv4 unicast)
          + neighbor eth3 route-map TO-EXTERNAL out    (leaf1/frr.conf:125, in router bgp, ipv4 unicast)
          + neighbor eth3 activate    (leaf1/frr.conf:128, in router bgp, ipv6 unicast)
          + ... and 4 more lines
          @ leaf2
          - neighbor eth3 interface peer-group UP-800G    (leaf2/frr.conf:88, in router bgp)
          - neighbor eth4 interface peer-group UP-400G    (leaf2/frr.conf:90, in router bgp)
          - link eth3 to spine2:eth3 800G mtu 9500
          - link eth4 to spine2:eth4 400G mtu 9500
          @ spine2
          - the whole node
regression  paths  10.0.1.0/24, 203.0.113.0/24 and fd00:0:0:1::/64 on leaf2: via spine1(eth1), spine1(eth2), spine2(eth3), spine2(eth4) -&gt; via spine1(eth1), spine1(eth2)
  cause   Starts at leaf1, leaf2 and spine2
          @ leaf1
          - neighbor eth3 interface peer-group UP-800G    (leaf1/frr.conf:96, in router bgp)
          - neighbor eth4 interface peer-group UP-400G    (leaf1/frr.conf:98, in router bgp)
          - interface eth5    (leaf1/frr.conf:120)
          - ipv6 address fe80::1:1/64    (leaf1/frr.conf:121, in interface eth5)
          - neighbor eth5 interface remote-as 64512    (leaf1/frr.conf:124, in router bgp)
          - neighbor eth5 activate    (leaf1/frr.conf:126, in router bgp, ipv4 unicast)
          - neighbor eth5 soft-reconfiguration inbound    (leaf1/frr.conf:127, in router bgp, ipv4 unicast)
          - neighbor eth5 route-map FROM-EXTERNAL in    (leaf1/frr.conf:128, in router bgp, ipv4 unicast)
          - ... and 8 more lines
          + interface eth3    (leaf1/frr.conf:116)
          + ipv6 address fe80::1:1/64    (leaf1/frr.conf:117, in interface eth3)
          + neighbor eth3 interface remote-as 64512    (leaf1/frr.conf:120, in router bgp)
          + neighbor eth3 activate    (leaf1/frr.conf:122, in router bgp, ipv4 unicast)
          + neighbor eth3 soft-reconfiguration inbound    (leaf1/frr.conf:123, in router bgp, ipv4 unicast)
          + neighbor eth3 route-map FROM-EXTERNAL in    (leaf1/frr.conf:124, in router bgp, ipv4 unicast)
          + neighbor eth3 route-map TO-EXTERNAL out    (leaf1/frr.conf:125, in router bgp, ipv4 unicast)
          + neighbor eth3 activate    (leaf1/frr.conf:128, in router bgp, ipv6 unicast)
          + ... and 4 more lines
          @ leaf2
          - neighbor eth3 interface peer-group UP-800G    (leaf2/frr.conf:88, in router bgp)
          - neighbor eth4 interface peer-group UP-400G    (leaf2/frr.conf:90, in router bgp)
          - link eth3 to spine2:eth3 800G mtu 9500
          - link eth4 to spine2:eth4 400G mtu 9500
          @ spine2
          - the whole node</failure>
    </testcase>
    <testcase classname="kept.diff" name="diff: weights" />
    <testcase classname="kept.diff" name="diff: attributes" />
    <testcase classname="kept.diff" name="diff: load">
      <failure message="load  the declared traffic: 6T fits -&gt; 3T fits">regression  load  the declared traffic: 6T fits -&gt; 3T fits
  cause   Not traced to one node</failure>
    </testcase>
    <testcase classname="kept.diff" name="diff: untried" />
    <testcase classname="kept.diff" name="diff: unstable" />
    <testcase classname="kept.diff" name="diff: mended" />
    <testcase classname="kept.diff" name="diff: added" />
  </testsuite>
</testsuites>
