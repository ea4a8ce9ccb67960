"""Asking a `run` process on loopback what Prometheus, the kubelet and a Git host would."""

from contextlib import closing
from http.client import HTTPConnection
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families


class Answer(NamedTuple):
    status: int
    text: str


def ask(port, path, body=None, headers=None):
    """The status is 0 while nothing answers."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
        try:
            connection.request("GET" if body is None else "POST", path, body, headers or {})
            response = connection.getresponse()
        except ConnectionError:
            return Answer(0, "")
        return Answer(response.status, response.read().decode())


def samples(text):
    """By name without the product's prefix, followed by the label values in the order of their names."""
    return {
        (sample.name.removeprefix("reconciler_"), *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
