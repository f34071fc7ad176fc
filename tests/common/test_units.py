import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabriclab.common.units import format_duration, format_share, format_speed, parse_duration, parse_share, parse_speed


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_speed, "400g", 4 * 10**11),
        (parse_speed, "3.2 Tbps", 32 * 10**11),
        (parse_speed, "16 Pb/s", 16 * 10**15),
        (parse_speed, "100GbE", 10**11),
        (parse_duration, "1.5 S", 1500),
        (parse_duration, "2min", 120_000),
        (parse_duration, "0", 0),
        (parse_share, "66.7 %", 0.667),
        (parse_share, ".25", 0.25),
    ],
)
def test_values_as_engineers_write_them(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (parse_speed, "400"),
        (parse_speed, "50 GB/s"),
        (parse_duration, "5"),
        (parse_duration, "-1s"),
        (parse_share, "25"),
    ],
)
def test_ambiguous_values_are_refused(parse, text):
    with pytest.raises(ValueError, match=text):
        parse(text)


@given(st.integers(1, 10**17), st.integers(0, 10**9), st.integers(0, 10**6))
def test_printed_values_read_back(bits, microseconds, millionths):
    assert parse_speed(format_speed(bits)) == bits
    assert parse_duration(format_duration(microseconds / 1000)) == microseconds / 1000
    assert parse_share(format_share(millionths / 10**6)) == millionths / 10**6
