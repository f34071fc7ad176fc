from fabriclab.analysis.probe_statistics import is_plausible, longest_gap, loss_windows


def test_windows_join_the_flows_that_lose_at_once():
    times = range(40)
    arrived = [not ((4 <= n <= 12 and n % 4 < 2) or (30 <= n <= 38 and n % 4 == 2)) for n in times]
    assert loss_windows(times, arrived, 4) == ((4, 12), (30, 38))


def test_the_resolution_is_the_longest_pause_of_one_flow():
    assert longest_gap([0, 1, 2, 3, 50, 51], 2) == 48


def test_chance_explains_small_differences_only():
    assert is_plausible(22, 64, 0.5)
    assert is_plausible(2400, 10_000, 0.25)
    assert not is_plausible(0, 64, 0.5)
    assert not is_plausible(2000, 10_000, 0.25)


def test_a_certainty_admits_no_exception():
    assert is_plausible(64, 64, 1.0)
    assert is_plausible(0, 64, 0.0)
    assert not is_plausible(9_999, 10_000, 1.0)
    assert not is_plausible(1, 10_000, 0.0)
