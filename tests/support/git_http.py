"""Git's own HTTP back end, for a stand-in of a Git host to answer with."""

import os
import subprocess


def answer_with_git(exchange, root, path):
    """Answers a request for `path`, with its query, from the repositories in the folder `root`."""
    path, _, query = path.partition("?")
    env = {
        "PATH": os.environ["PATH"],
        "GIT_PROJECT_ROOT": str(root),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": exchange.headers.get("Git-Protocol", ""),
        "REMOTE_USER": "bot",
        "REQUEST_METHOD": exchange.command,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": exchange.headers.get("Content-Type", ""),
    }
    answer = subprocess.run(["git", "http-backend"], env=env, input=exchange.body, capture_output=True, check=True)
    length = len(answer.stdout.partition(b"\r\n\r\n")[2])
    exchange.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n%s" % (length, answer.stdout))
