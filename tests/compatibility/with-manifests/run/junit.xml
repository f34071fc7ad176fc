<?xml version='1.0' encoding='utf-8'?>
<testsuites name="kept" tests="78" failures="2" errors="0" skipped="32">
  <testsuite name="kept.baseline" tests="13" failures="0" errors="0" skipped="5">
    <testcase classname="kept.baseline" name="baseline: sessions" />
    <testcase classname="kept.baseline" name="baseline: config" />
    <testcase classname="kept.baseline" name="baseline: black-holes" />
    <testcase classname="kept.baseline" name="baseline: loops" />
    <testcase classname="kept.baseline" name="baseline: isolation">
      <skipped message="no endpoints are declared isolated" />
    </testcase>
    <testcase classname="kept.baseline" name="baseline: ucmp" />
    <testcase classname="kept.baseline" name="baseline: aggregation">
      <skipped message="no aggregate is declared" />
    </testcase>
    <testcase classname="kept.baseline" name="baseline: load" />
    <testcase classname="kept.baseline" name="baseline: hardware">
      <skipped message="no router has a budget" />
    </testcase>
    <testcase classname="kept.baseline" name="baseline: expectations" />
    <testcase classname="kept.baseline" name="baseline: packets" />
    <testcase classname="kept.baseline" name="baseline: convergence">
      <skipped message="nothing was measured" />
    </testcase>
    <testcase classname="kept.baseline" name="baseline: restoration">
      <skipped message="this is the baseline" />
    </testcase>
  </testsuite>
  <testsuite name="kept.faults" tests="39" failures="0" errors="0" skipped="16">
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: sessions">
      <system-out>neighbor-down-by-fault  2 BGP sessions down: leaf1:eth2 - spine1:eth2 and leaf1:eth1 - spine1:eth1
  cause   an injected fault</system-out>
    </testcase>
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: config" />
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: black-holes" />
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: loops" />
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: isolation">
      <skipped message="no endpoints are declared isolated" />
    </testcase>
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: ucmp" />
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: aggregation">
      <skipped message="no aggregate is declared" />
    </testcase>
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: load">
      <system-out>below-optimum  routing carries 3T, 66.7% of the 4.5T that the surviving links could
  cause   leaf1 splits 10.0.2.0/24 50%:50% over spine2 (eth3), spine2 (eth4), but those paths can carry 800G:400G: their bandwidth ignores the thin link leaf1:eth4 &gt; spine2:eth2 (400G)
  try     widen that link, or set a bandwidth that is no more than its speed on the routes that cross it</system-out>
    </testcase>
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: hardware">
      <skipped message="no router has a budget" />
    </testcase>
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: expectations" />
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: packets" />
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: convergence">
      <skipped message="measured, without a budget" />
    </testcase>
    <testcase classname="kept.faults" name="faults 1: fail link leaf1 spine1: restoration">
      <skipped message="the lab is not back at its baseline" />
    </testcase>
    <testcase classname="kept.faults" name="faults 2: drain node spine1: sessions">
      <system-out>neighbor-down-by-fault  2 BGP sessions down: leaf1:eth2 - spine1:eth2 and leaf1:eth1 - spine1:eth1
  cause   an injected fault</system-out>
    </testcase>
    <testcase classname="kept.faults" name="faults 2: drain node spine1: config" />
    <testcase classname="kept.faults" name="faults 2: drain node spine1: black-holes" />
    <testcase classname="kept.faults" name="faults 2: drain node spine1: loops" />
    <testcase classname="kept.faults" name="faults 2: drain node spine1: isolation">
      <skipped message="no endpoints are declared isolated" />
    </testcase>
    <testcase classname="kept.faults" name="faults 2: drain node spine1: ucmp" />
    <testcase classname="kept.faults" name="faults 2: drain node spine1: aggregation">
      <skipped message="no aggregate is declared" />
    </testcase>
    <testcase classname="kept.faults" name="faults 2: drain node spine1: load">
      <system-out>below-optimum  routing carries 3T, 66.7% of the 4.5T that the surviving links could
  cause   leaf1 splits 10.0.2.0/24 50%:50% over spine2 (eth3), spine2 (eth4), but those paths can carry 800G:400G: their bandwidth ignores the thin link leaf1:eth4 &gt; spine2:eth2 (400G)
  try     widen that link, or set a bandwidth that is no more than its speed on the routes that cross it</system-out>
    </testcase>
    <testcase classname="kept.faults" name="faults 2: drain node spine1: hardware">
      <skipped message="no router has a budget" />
    </testcase>
    <testcase classname="kept.faults" name="faults 2: drain node spine1: expectations">
      <skipped message="nothing is expected of this step" />
    </testcase>
    <testcase classname="kept.faults" name="faults 2: drain node spine1: packets" />
    <testcase classname="kept.faults" name="faults 2: drain node spine1: convergence">
      <skipped message="measured, without a budget" />
    </testcase>
    <testcase classname="kept.faults" name="faults 2: drain node spine1: restoration">
      <skipped message="the lab is not back at its baseline" />
    </testcase>
    <testcase classname="kept.faults" name="faults 3: restore: sessions" />
    <testcase classname="kept.faults" name="faults 3: restore: config" />
    <testcase classname="kept.faults" name="faults 3: restore: black-holes" />
    <testcase classname="kept.faults" name="faults 3: restore: loops" />
    <testcase classname="kept.faults" name="faults 3: restore: isolation">
      <skipped message="no endpoints are declared isolated" />
    </testcase>
    <testcase classname="kept.faults" name="faults 3: restore: ucmp" />
    <testcase classname="kept.faults" name="faults 3: restore: aggregation">
      <skipped message="no aggregate is declared" />
    </testcase>
    <testcase classname="kept.faults" name="faults 3: restore: load" />
    <testcase classname="kept.faults" name="faults 3: restore: hardware">
      <skipped message="no router has a budget" />
    </testcase>
    <testcase classname="kept.faults" name="faults 3: restore: expectations">
      <skipped message="nothing is expected of this step" />
    </testcase>
    <testcase classname="kept.faults" name="faults 3: restore: packets" />
    <testcase classname="kept.faults" name="faults 3: restore: convergence">
      <skipped message="measured, without a budget" />
    </testcase>
    <testcase classname="kept.faults" name="faults 3: restore: restoration" />
  </testsuite>
  <testsuite name="kept.mistake" tests="26" failures="2" errors="0" skipped="11">
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: sessions" />
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: config" />
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: black-holes">
      <failure message="50% of traffic from leaf1 to 10.0.2.0/25 and 10.0.2.1/32 (leaf2) is dropped at spine2">discard-route  50% of traffic from leaf1 to 10.0.2.0/25 and 10.0.2.1/32 (leaf2) is dropped at spine2
  path    leaf1 &gt; spine2
  cause   spine2 has a discard route for 10.0.2.0/25
  try     remove it</failure>
    </testcase>
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: loops" />
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: isolation">
      <skipped message="no endpoints are declared isolated" />
    </testcase>
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: ucmp" />
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: aggregation">
      <skipped message="no aggregate is declared" />
    </testcase>
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: load">
      <failure message="106.7G of 1.6T is lost at spine2, so a synchronised step never ends">traffic-lost  106.7G of 1.6T is lost at spine2, so a synchronised step never ends
  try     see the findings of `black-holes`</failure>
    </testcase>
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: hardware">
      <skipped message="no router has a budget" />
    </testcase>
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: expectations">
      <skipped message="nothing is expected of this step" />
    </testcase>
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: packets" />
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: convergence">
      <skipped message="measured, without a budget" />
    </testcase>
    <testcase classname="kept.mistake" name="mistake 1: apply spine2: restoration">
      <skipped message="the lab is not back at its baseline" />
    </testcase>
    <testcase classname="kept.mistake" name="mistake 2: restore: sessions" />
    <testcase classname="kept.mistake" name="mistake 2: restore: config" />
    <testcase classname="kept.mistake" name="mistake 2: restore: black-holes" />
    <testcase classname="kept.mistake" name="mistake 2: restore: loops" />
    <testcase classname="kept.mistake" name="mistake 2: restore: isolation">
      <skipped message="no endpoints are declared isolated" />
    </testcase>
    <testcase classname="kept.mistake" name="mistake 2: restore: ucmp" />
    <testcase classname="kept.mistake" name="mistake 2: restore: aggregation">
      <skipped message="no aggregate is declared" />
    </testcase>
    <testcase classname="kept.mistake" name="mistake 2: restore: load" />
    <testcase classname="kept.mistake" name="mistake 2: restore: hardware">
      <skipped message="no router has a budget" />
    </testcase>
    <testcase classname="kept.mistake" name="mistake 2: restore: expectations">
      <skipped message="nothing is expected of this step" />
    </testcase>
    <testcase classname="kept.mistake" name="mistake 2: restore: packets" />
    <testcase classname="kept.mistake" name="mistake 2: restore: convergence">
      <skipped message="measured, without a budget" />
    </testcase>
    <testcase classname="kept.mistake" name="mistake 2: restore: restoration" />
  </testsuite>
</testsuites>
