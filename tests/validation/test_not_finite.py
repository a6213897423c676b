import numpy as np
import pytest

from support.validation import judge


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -1.7e308])
@pytest.mark.parametrize(("channels", "channel"), [(1, 0), (3, 1), (20, 19)])
def test_one_such_value_is_named_for_what_it_is(tmp_path, value, channels, channel):
    images = np.random.default_rng(0).uniform(0, 1, (12, 8, 8, channels))
    images[3, 2, 2, channel] = value
    images[5] = 0.5
    found, _ = judge(tmp_path, images, np.arange(12) % 2)
    odd, blank = (anomaly for anomaly in found.anomalies if anomaly.kind == "quality")
    assert (odd.count, odd.examples, blank.examples) == (1, ["000003"], ["000005"])
    assert "NaN, infinity" in odd.message
    assert "blank" in blank.message
