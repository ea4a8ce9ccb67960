"""A real Gitea on loopback, with its users, repositories, pull requests and CI jobs.

The tests of one worker share the server. Each makes users and repositories of its own, so nothing is cleaned up:

    repo = gitea.add_repository(folder, {"a.yaml": "a: 1"})
    author = repo.add_collaborator("author")
    repo.protect("main", required_approvals=1)
    pull = repo.open_pull({"b.yaml": "b: 1"}, author)
    pull.approve(repo.owner)
    pull.merge()
"""

import itertools
import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from base64 import b64encode
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import urllib3

from tests.support import eventually
from tests.support.control_plane import free_ports
from tests.support.repos import git, write_files

# It listens on loopback alone, calls nothing but webhooks on loopback, and runs no periodic task.
_SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}/
LOCAL_ROOT_URL = {url}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$32
[oauth2]
ENABLED = false
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[mirror]
ENABLED = false
[repository]
DISABLE_MIGRATIONS = true
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[i18n]
LANGS = en-US
NAMES = English
[log]
LEVEL = Warn
"""


class Refused(AssertionError):
    """Gitea answered with an error."""

    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


def request(method, url, body=None, headers=None):
    """Returns the parsed answer to a request that must succeed."""
    answer = urllib3.request(method, url, json=body, headers=headers, timeout=60, retries=False)
    if answer.status >= 300:
        raise Refused(answer.status, answer.data.decode())
    return answer.json() if answer.data and "json" in answer.headers.get("Content-Type", "") else answer.data.decode()


class User:
    """An account, and a client that acts as it. Its `token` has every scope."""

    def __init__(self, gitea, name, password):
        self.gitea, self.name, self._password = gitea, name, password
        self.token = self.new_token("all")

    def new_token(self, *scopes):
        login = urllib3.make_headers(basic_auth=f"{self.name}:{self._password}")
        body = {"name": secrets.token_hex(4), "scopes": scopes}
        return request("POST", f"{self.gitea.api_url}/users/{self.name}/tokens", body, login)["sha1"]

    def call(self, method, path, **body):
        """Sends a request to the API. Raises `Refused`."""
        return request(method, self.gitea.api_url + path, body or None, {"Authorization": f"token {self.token}"})


class Gitea:
    """The server. Use it as a context manager. `admin` is its administrator."""

    def __init__(self, program):
        self._program, self._numbers, self._stack = program, itertools.count(1), ExitStack()
        (self._port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{self._port}"
        self.api_url = f"{self.url}/api/v1"

    def __enter__(self):
        with ExitStack() as stack:
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def add_user(self, name="user"):
        """A new account, whose name is `name` and a number."""
        name, password = f"{name}{next(self._numbers)}", secrets.token_hex(12)
        details = {"username": name, "email": f"{name}@example.com", "password": password}
        self.admin.call("POST", "/admin/users", **details, must_change_password=False)
        return User(self, name, password)

    def add_repository(self, folder, files=None, *, private=True):
        """A new user's repository, whose `main` holds what is in `folder`, and `files`. The folder becomes a clone."""
        owner = self.add_user("owner")
        owner.call("POST", "/user/repos", name="jobs", private=private, default_branch="main")
        repository = Repository(owner, "jobs")
        folder.mkdir(parents=True, exist_ok=True)
        write_files(folder, files or {})
        git(folder, "init", "--initial-branch=main", "--template=")
        git(folder, "remote", "add", "origin", repository.url(owner))
        git(folder, "add", "--all")
        git(folder, "commit", "--allow-empty", "--message", "Start")
        git(folder, "push", "origin", "main")
        # Gitea takes note of a push after it has answered.
        eventually(lambda: not repository.call("GET", "")["empty"])
        return repository

    def _start(self, stack):
        # Gitea is not meant to run as root, and no other user can enter root's folders. So it gets a folder and a copy.
        account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gitea-", ignore_cleanup_errors=True)))
        settings = folder / "app.ini"
        settings.write_text(_SETTINGS.format(user=account.pw_name, folder=folder, port=self._port, url=self.url))
        program, options = self._program, {}
        if os.geteuid() == 0:
            program = shutil.copy(program, folder)
            options = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            for path in (folder, settings):
                os.chown(path, account.pw_uid, account.pw_gid)
        command, log = [program, "--config", settings], folder / "gitea.log"
        options |= {"cwd": folder, "env": {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": account.pw_name}}
        options |= {"stdout": stack.enter_context(log.open("a")), "stderr": subprocess.STDOUT}
        server = stack.enter_context(subprocess.Popen([*command, "web"], **options))
        stack.callback(server.kill)
        eventually(lambda: server.poll() is not None or self._answers(), timeout=120)
        assert server.poll() is None, log.read_text()
        password = secrets.token_hex(12)
        details = ["--username=chief", "--email=chief@example.com", f"--password={password}", "--admin"]
        done = subprocess.run([*command, "admin", "user", "create", *details], check=False, **options)
        assert done.returncode == 0, log.read_text()
        self.admin = User(self, "chief", password)

    def _answers(self):
        with suppress(urllib3.exceptions.HTTPError):
            return request("GET", f"{self.api_url}/version")
        return None


@dataclass
class Repository:
    """A repository on the server. Its methods act as its owner, unless they are given a user."""

    owner: User
    name: str

    @property
    def full_name(self):
        return f"{self.owner.name}/{self.name}"

    def url(self, user=None, *scopes):
        """The address for Git, with a user's token in it. Given `scopes`, that is a new token with only those."""
        login = f"{user.name}:{user.new_token(*scopes) if scopes else user.token}@" if user else ""
        return f"{self.owner.gitea.url.replace('://', f'://{login}')}/{self.full_name}.git"

    def call(self, method, path, user=None, **body):
        """Sends a request for a path below the repository's own."""
        return (user or self.owner).call(method, f"/repos/{self.full_name}{path}", **body)

    def add_collaborator(self, name="user", permission="write"):
        """A new user who may `read`, `write` or `admin` this repository."""
        user = self.owner.gitea.add_user(name)
        self.call("PUT", f"/collaborators/{user.name}", permission=permission)
        return user

    def protect(self, branch, pushers=(), **rules):
        """Lets only `pushers` push to a branch, and nobody force a push. `rules` are more fields of Gitea's rule."""
        allowed = {"enable_push_whitelist": bool(pushers), "push_whitelist_usernames": [user.name for user in pushers]}
        self.call("POST", "/branch_protections", rule_name=branch, enable_push=bool(pushers), **allowed, **rules)

    def add_webhook(self, url, secret):
        """Has Gitea announce the pushes to `main`."""
        config = {"url": url, "content_type": "json", "secret": secret}
        self.call("POST", "/hooks", type="gitea", config=config, events=["push"], branch_filter="main", active=True)

    def fork(self, user):
        user.call("POST", f"/repos/{self.full_name}/forks", name=self.name)
        return Repository(user, self.name)

    def commit(self, files, branch="main", user=None, *, start=None):
        """Commits the text of each file, or its removal for None. With `start`, the branch is new and begins there."""
        tree = self.call("GET", f"/git/trees/{start or branch}?recursive=true")["tree"]
        blobs, changes = {each["path"]: each["sha"] for each in tree}, []
        for path, text in files.items():
            operation = "delete" if text is None else "update" if path in blobs else "create"
            content = b64encode((text or "").encode()).decode()
            changes.append({"operation": operation, "path": path, "sha": blobs.get(path), "content": content})
        answer = self.call("POST", "/contents", user, branch=start or branch, new_branch=branch, files=changes)
        return answer["commit"]["sha"]

    def open_pull(self, files, user=None, *, base="main", fork=None):
        """Opens a pull request from a new branch that changes these files, here or in a fork."""
        source, branch = fork or self, f"change-{secrets.token_hex(3)}"
        user = user or source.owner
        source.commit(files, branch, user, start=base)
        head = f"{source.owner.name}:{branch}" if fork else branch
        number = self.call("POST", "/pulls", user, base=base, head=head, title="Change the specs")["number"]
        return PullRequest(self, number, user, source, branch)

    def add_runner(self, label="ubuntu-latest"):
        token = self.call("POST", "/actions/runners/registration-token")["token"]
        return Runner(self.owner.gitea, token, label)


@dataclass
class PullRequest:
    """A pull request into `repository`, from the `branch` of `source`."""

    repository: Repository
    number: int
    author: User
    source: Repository
    branch: str

    def push(self, files):
        return self.source.commit(files, self.branch, self.author)

    def details(self):
        return self.repository.call("GET", f"/pulls/{self.number}")

    def comments(self):
        return self.repository.call("GET", f"/issues/{self.number}/comments")

    def comment(self, text, user=None):
        return self.repository.call("POST", f"/issues/{self.number}/comments", user, body=text)

    def approve(self, user):
        self.repository.call("POST", f"/pulls/{self.number}/reviews", user, event="APPROVED")

    def merge(self, user=None, style="merge"):
        """Merges, once Gitea has checked for conflicts. Raises `Refused` if a rule of the branch forbids it."""

        def final_answer():
            try:
                self.repository.call("POST", f"/pulls/{self.number}/merge", user, Do=style)
            except Refused as refusal:
                return None if "try again later" in str(refusal) else refusal
            return "merged"

        if (answer := eventually(final_answer)) != "merged":
            raise answer


class Runner:
    """Takes a repository's CI jobs from Gitea by the runner's own protocol, so each has a real token and event."""

    def __init__(self, gitea, token, label):
        self.gitea = gitea
        self._url, self._login = f"{gitea.url}/api/actions/runner.v1.RunnerService", {}
        known_as = self._call("Register", name="tests", token=token, labels=[label])["runner"]
        self._login = {"x-runner-uuid": known_as["uuid"], "x-runner-token": known_as["token"]}

    @contextmanager
    def job(self):
        """Waits for the next job, and gives Gitea's description of it. Its token is valid until the block ends."""
        task = eventually(lambda: self._call("FetchTask").get("task"))
        result = "RESULT_FAILURE"
        try:
            yield task
            result = "RESULT_SUCCESS"
        finally:
            self._call("UpdateTask", state={"id": task["id"], "result": result})

    def _call(self, method, **body):
        return request("POST", f"{self._url}/{method}", body, self._login)
