"""A Git host on loopback that pages, limits and refuses as GitHub and GitLab document."""

import itertools
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

from reconciler.forges.comments import post_comment

TOKEN = "s3cret-token"
PREFIX = "/api/v3"
US = {"id": 1, "type": "Bot", "login": "github-actions[bot]", "username": "project_42_bot_5a1e"}
STRANGER = {"id": 2, "type": "User", "login": "stranger", "username": "stranger"}
ROUTES = {
    "github": ("/repos/lab/jobs/issues/7/comments", "PATCH", "/repos/lab/jobs/issues/comments"),
    "gitlab": ("/projects/42/merge_requests/7/notes", "PUT", "/projects/42/merge_requests/7/notes"),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        self.server.headers.append(self.headers)
        status, headers, body = self.server.answer(self, json.loads(sent or "{}").get("body"))
        if status is None:
            self.wfile.write(body)
            return
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


class Host(HTTPServer):
    def __init__(self, kind):
        super().__init__(("127.0.0.1", 0), Handler)
        self.kind, self.origin = kind, f"http://127.0.0.1:{self.server_port}"
        self.url, self.user = self.origin + PREFIX, US
        self.comments, self.paths, self.headers, self.slept, self.write_status = [], [], [], [], None
        self.moderates = kind == "github"
        """Whether the token may change the comments of others. On GitLab, a Reporter may not."""
        self._ids = itertools.count()
        self.mishaps = []
        """The next answers, as status, headers and body. With no status, the body is sent as raw bytes."""

    def add(self, body, user):
        role = "user" if self.kind == "github" else "author"
        self.comments.append({"id": next(self._ids), "body": body, role: user})

    def answer(self, request, body):
        url, (listing, edit, edited) = urlsplit(request.path.removeprefix(PREFIX)), ROUTES[self.kind]
        if self.mishaps:
            return self.mishaps.pop(0)
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}, {"message": request.headers["Authorization"]}
        if url.path == "/api/graphql":
            return 200, {}, {"data": {"viewer": {"databaseId": self.user["id"]}}}
        if url.path == "/user":
            return (403, {}, {}) if self.kind == "github" and self.user["type"] == "Bot" else (200, {}, self.user)
        if url.path.startswith("/repos/lab/old-name/"):
            moved = self.origin + request.path.replace("old-name", "jobs")
            return 301 if request.command == "GET" else 307, {"Location": moved}, {}
        if (request.command, url.path) == ("GET", listing):
            size, page = (int(parse_qs(url.query)[name][0]) for name in ("per_page", "page"))
            more = {"Link": f'<{self.url}{listing}?page={page + 1}>; rel="next"'}
            return 200, more if self.comments[page * size :] else {}, self.comments[(page - 1) * size : page * size]
        if self.write_status:
            return self.write_status, {}, {}
        if (request.command, url.path) == ("POST", listing):
            self.add(body, self.user)
            return 201, {}, self.comments[-1]
        comment = next((each for each in self.comments if url.path == f"{edited}/{each['id']}"), None)
        if comment and request.command in (edit, "DELETE"):
            return self._change(comment, body), {}, {}
        return 404, {}, {}

    def _change(self, comment, body):
        """Rewrites a comment, or with no body deletes it. Returns the status."""
        if not self.moderates and self.user not in comment.values():
            return 403
        if body is None:
            self.comments.remove(comment)
        comment["body"] = body
        return 200

    def post(self, text, key="plan", **environ):
        return post_comment(text, key, self.environ | environ)

    @property
    def texts(self):
        return [each["body"].rpartition("-->\n\n")[2] for each in self.comments]
