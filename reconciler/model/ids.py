"""The parts of an id, `NAMESPACE/NAME`, which is how a job or a matrix is known."""


def namespace_of(job_id: str) -> str:
    """The namespace in the id of a job or a matrix, which reads `NAMESPACE/NAME`."""
    return job_id.partition("/")[0]


def name_of(job_id: str) -> str:
    """The name in the id of a job or a matrix, which reads `NAMESPACE/NAME`."""
    return job_id.partition("/")[2]
