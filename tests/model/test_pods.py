"""What a pod costs, counted as Kubernetes counts it."""

from reconciler.model.pods import Container, PodShape, pod_cost


def cpu(thousandths):
    return (("cpu", thousandths),)


def test_an_init_container_peaks_with_the_sidecars_before_it_and_overhead_comes_on_top():
    inits = Container(cpu(4000), init=True), Container(cpu(500), True, True), Container(cpu(3800), init=True)
    shape = PodShape((*inits, Container(cpu(2000)), Container(cpu(1000))))
    assert pod_cost(shape, overhead=cpu(250)) == cpu(4550)


def test_a_default_fills_only_what_a_container_leaves_out():
    assert pod_cost(PodShape((Container(), Container(cpu(0)), Container(cpu(2000)))), cpu(100)) == cpu(2100)


def test_a_pod_level_request_replaces_the_containers():
    assert pod_cost(PodShape((Container(cpu(1000)),), pod_requests=cpu(3000))) == cpu(3000)
