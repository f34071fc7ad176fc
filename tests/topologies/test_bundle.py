import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabriclab.topologies.parameters import GIGABIT, format_bundle, parse_bundle


@pytest.mark.parametrize(
    ("text", "gigabits"),
    [
        ("400G", [400]),
        ("2x400G", [400, 400]),
        ("2 X 400 Gb/s", [400, 400]),
        ("2 \N{MULTIPLICATION SIGN} 1.6T", [1600, 1600]),
        (" 800G + 2*100G ", [800, 100, 100]),
    ],
)
def test_links_as_people_write_them(text, gigabits):
    assert parse_bundle(text) == tuple(speed * GIGABIT for speed in gigabits)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("4", "not a speed"),
        ("400G +", "not a speed"),
        ("0 x 400G", "no capacity"),
        ("0G", "no capacity"),
        ("999999999 x 1G", "at most 1024"),
        ("1024 x 1G + 1G", "at most 1024"),
    ],
)
def test_nonsense_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        parse_bundle(text)


@given(st.lists(st.sampled_from([25 * GIGABIT, 400 * GIGABIT, 1600 * GIGABIT]), min_size=1).map(tuple))
def test_a_bundle_is_written_as_it_is_read(speeds):
    assert parse_bundle(format_bundle(speeds)) == speeds
