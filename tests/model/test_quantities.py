"""Reading, writing and comparing quantities."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reconciler.model.objects import LIMIT_RANGE
from reconciler.model.quantities import format_quantity, parse_quantity, parse_resources


@given(st.sampled_from(["cpu", "memory"]), st.integers(0, 10**9), st.sampled_from([1, 1000, 10**6, 1000 * 2**30]))
def test_an_amount_survives_being_written_and_read(resource, count, scale):
    assert parse_quantity(format_quantity(resource, count * scale)) == count * scale


@pytest.mark.parametrize(("one", "other"), [("12000m", 12), ("1.5Gi", "1536Mi"), ("1e3", "1k"), (0.1, "100m")])
def test_quantities_compare_by_value(one, other):
    assert parse_quantity(one) == parse_quantity(other)


@pytest.mark.parametrize("text", ["", "64GB", "1K", "1 Gi", "one", "1e", "nan", True, None, [1]])
def test_what_is_no_quantity_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="Write it like"):
        parse_resources({"cpu": text})


def test_a_quantity_means_what_the_api_server_makes_of_it(kube):
    texts = ["12000m", "1.5Gi", "1e3", "1E-2", "2E", ".5", "5.", "+1k", "0.0001", "1500u", "1n", "0.1Ki", "007", 4, 0.3]
    written = {f"example.com/r{index}": text for index, text in enumerate(texts)}
    kept = kube.create(LIMIT_RANGE, {"metadata": {"name": "q"}, "spec": {"limits": [{"type": "Pod", "max": written}]}})
    assert parse_resources(kept["spec"]["limits"][0]["max"]) == parse_resources(written)
