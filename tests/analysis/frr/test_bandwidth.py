import pytest

from fabriclab.analysis.frr.bandwidth import overflowed, weights_fit
from tests.bgp_builders import G, M


@pytest.mark.parametrize(
    ("version", "bandwidths", "weights"),
    [
        ("8.4.4", (100, 300), (25, 75)),
        ("8.4.4", (400, 800), (33, 66)),
        ("9.1", (100, 101), (49, 50)),
        ("8.4.4", (1, 1000), (1, 99)),
        ("8.4.4", (100, 300, 0), (25, 75, 1)),
        ("10.0.1", (200, 100), (255, 127)),
        ("10.1", (700, 100), (255, 36)),
        ("10.2", (300, 100), (254, 84)),
        ("10.3", (100, 101), (251, 254)),
        ("10.4.0", (1, 50), (5, 254)),
        ("10.5.0", (200, 100), (255, 127)),
        ("10.6.0", (200, 100), (65535, 32767)),
        ("", (300, 100), (254, 84)),
    ],
)
def test_weights_fit_exactly_and_not_one_off(version, bandwidths, weights):
    bandwidths = [bandwidth * M for bandwidth in bandwidths]
    assert weights_fit(weights, bandwidths, version)
    assert not weights_fit((weights[0] + 2, *weights[1:]), bandwidths, version)


def test_one_release_does_not_pass_with_the_rounding_of_another():
    assert not weights_fit((254, 84), (300 * M, 100 * M), "8.4.4")
    assert not weights_fit((33, 67), (400 * M, 800 * M), "10.3")


def test_equal_weights_fit_equal_bandwidths_only():
    assert weights_fit((1, 1), (5 * M, 5 * M), "10.3")
    assert weights_fit((1, 1), (0, 0), "10.3")
    assert not weights_fit((1, 1), (100 * M, 101 * M), "10.3")
    assert not weights_fit((1, 2), (0, 0), "10.3")


@pytest.mark.parametrize(
    ("sent", "received", "expected"),
    [
        (400 * G, 22_042_877_952, True),
        (50 * G, 0, True),
        (50 * G, 8 * (2**32 - 1), True),
        (34_300 * M, 0, False),
        (400 * G, 400 * G - 1024, False),
        (400 * G, 400 * M, False),
    ],
)
def test_overflow_is_known_by_what_it_leaves(sent, received, expected):
    assert overflowed(sent, received) is expected
