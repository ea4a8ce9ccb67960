"""The real node that all the tests of `make test-node` share, since building its image takes minutes."""

import os

import pytest

from tests.node.real_node import RealNode, ToolError
from tests.support import ROOT, site


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    node = RealNode(os.environ["NODE_TOOL"], tmp_path_factory.mktemp("node"))
    try:
        node.tool("up")
    except (ToolError, OSError) as error:
        pytest.exit(f"test-node is skipped, as no node can start here: {str(error).splitlines()[-1]}", returncode=0)
    try:
        if not os.environ.get("NODE_KEEP_IMAGE"):
            node.tool("image", ROOT)
        node.push(site.queue(onRemove="stop", permissions={"allow": ["hostPath", "privileged"]}))
        node.install()
        yield node
    finally:
        node.tool("down")
