import json

from fabriclab.common.codec import decode, encode
from fabriclab.model.recording import Activity, Snapshot, StepRecord
from fabriclab.model.scenario import StepSpec


def test_an_activity_is_stored_as_one_string_and_read_back_as_data():
    activity = Activity("leaf1", "the BGP session with spine1 is Idle: no route to fd00::1")
    record = StepRecord(StepSpec("step"), Snapshot({}), unsettled=(activity,))
    stored = encode(record)
    assert json.loads(stored)["unsettled"] == ["leaf1: the BGP session with spine1 is Idle: no route to fd00::1"]
    assert decode(StepRecord, stored) == record
