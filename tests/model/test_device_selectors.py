"""CEL selectors mean what they do in Kubernetes, and one that has no value says why."""

import pytest

from reconciler.model.device_selectors import BadSelector, selects
from reconciler.model.devices import DeviceProfile

H100 = DeviceProfile(
    "gpu.nvidia.com",
    (
        ("gpu.nvidia.com/cudaComputeCapability", "version", '"9.0.0"'),
        ("gpu.nvidia.com/driverVersion", "version", '"570.86.15-rc.2+build"'),
        ("gpu.nvidia.com/index", "int", "3"),
        ("gpu.nvidia.com/memory", "capacity", '"80Gi"'),
        ("gpu.nvidia.com/productName", "string", '"NVIDIA H100 80GB HBM3"'),
    ),
)
OWN = "device.attributes['gpu.nvidia.com']"
MEMORY = "device.capacity['gpu.nvidia.com'].memory"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f"{OWN}.productName.lowerAscii().matches('^.*h100.*$')", True),
        (f"{MEMORY}.compareTo(quantity('81920Mi')) == 0 && {MEMORY} == quantity('81920Mi')", True),
        (f"{MEMORY}.isGreaterThan(quantity('80G')) && {MEMORY}.isLessThan(quantity('0.1Ti'))", True),
        (f"{MEMORY}.sub(quantity('80Gi')).add(2).asInteger() == 2", True),
        (f"{OWN}.cudaComputeCapability.isGreaterThan(semver('10.0.0'))", False),
        (f"{OWN}.cudaComputeCapability.compareTo(semver('v9', true)) == 0", True),
        (f"{OWN}.driverVersion.isLessThan(semver('570.86.15-rc.10')) && {OWN}.driverVersion.minor() == 86", True),
        (f"{OWN}.driverVersion.isLessThan(semver('570.86.15')) && !isSemver('570')", True),
        (f"cel.bind(gpu, {OWN}, gpu.index < 4 && gpu.productName.contains('H100'))", True),
        (f"{OWN}.?profile.orValue('whole') == 'whole'", True),
        ("has(device.attributes['other.example.com'].index)", False),
        ("'gpu.nvidia.com' in device.attributes && !('other.example.com' in device.attributes)", True),
        (f"size({OWN}) == 4 && {OWN}['in' + 'dex'] == 3", True),
        (f"['A100', 'H100'].exists(model, {OWN}.productName.contains(model))", True),
        (f"device.driver == 'other' && {OWN}.missing", False),
    ],
)
def test_an_expression_has_the_value_that_kubernetes_gives_it(expression, expected):
    assert selects(expression, H100) is expected


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        (f"{OWN}.missing == 1", '"missing"'),
        (f"{OWN}.index", "neither true nor false"),
        (f"{OWN}.?index", "it fails"),
        (f"{MEMORY} >= quantity('1')", "not valid CEL"),
        (f"{MEMORY}.isLessThan(quantity('80 GB'))", "not a quantity"),
        (f"{MEMORY}.isLessThan(semver('1.0.0'))", "a quantity is used with"),
        ("url('https://example.com').getHost() == ''", "'url'"),
        ("(" * 200 + "true" + ")" * 200, "not valid CEL"),
        ("true || " * 2000 + "true", "longer than"),
        ("'aa'" + ".replace('a', 'aaaa')" * 20 + " == ''", "replace"),
        ("['aa']" + ".map(a, a + a + a + a)" * 15 + " == []", "too long"),
        ("cel.bind // comment\n(a, 'aa', " + "cel.bind(a, [a, a, a], " * 14 + "a == a" + ")" * 15, "too long"),
        ("[1, 2].all(a, [1, 2].all(b, [1, 2].all(c, a + b > c)))", "too long"),
        (r"device.driver.matches('\\pL{900}')", "too long"),
    ],
    ids=lambda value: value[-30:],
)
def test_an_expression_with_no_value_or_no_bound_is_refused_with_its_cause(expression, cause):
    with pytest.raises(BadSelector, match=cause):
        selects(expression, H100)
