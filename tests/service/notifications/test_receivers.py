"""Messages through Apprise to a real receiver, and what is said when that fails."""

import logging
from dataclasses import replace

import pytest

from reconciler.model.errors import ReconcilerError
from reconciler.model.phases import Phase
from reconciler.model.records import Record
from reconciler.reports.notifications import end_message
from reconciler.service.notifications.receivers import Receivers
from tests.support import eventually
from tests.support.site import call, job, queue
from tests.support.world import node, write_state

FAILED = Record("ml/x", Phase.FAILED, 1, "a", 0, reason="Error")
MESSAGE = end_message("failed", FAILED)


def error_of(name):
    with pytest.raises(ReconcilerError) as raised:
        Receivers(None).send(name, MESSAGE)
    return str(raised.value)


def test_a_users_text_is_no_mention_link_markup_or_further_line(chat):
    user = "@here <!channel> [a](https://a.example/b) *b* www.a.example\r\nBcc: first@a.example"
    Receivers(None).send("chat", end_message("failed", replace(FAILED, user=user)))
    (taken,) = chat.taken
    assert (taken["title"], taken["type"]) == ("ml/x failed", "failure")
    assert taken["message"].splitlines()[::3] == ["ml/x failed", "More: reconciler explain ml/x"]
    assert "channel" in taken["message"]
    assert not any(each in taken["message"] for each in ("@here", "<", "](", "://", "*", "@a", ".example"))


def test_neither_an_error_nor_a_log_holds_the_address(chat, secret, caplog):
    caplog.set_level(logging.DEBUG)
    chat.status = 403
    said = [error_of("chat")]
    assert "it answered 403" in said[0]
    for text in ("s3cret", "nothing://s3cret", "json://", f"json://{chat.address}/s3cret json://{chat.address}/b"):
        (secret / "notify-chat").write_text(text)
        said.append(error_of("chat"))
        assert "notify-chat must hold one URL" in said[-1]
    assert "s3cret" not in f"{said} {caplog.text}" and "127.0.0.1" not in f"{said} {caplog.text}"


def test_no_other_key_is_read(chat, secret):
    (secret / "notify-x").mkdir()
    (secret / "repo").write_text((secret / "notify-chat").read_text())
    assert "no key notify-repo" in error_of("repo")
    assert "not the name of a receiver" in error_of("x/../repo")
    assert chat.taken == []


@pytest.mark.long
def test_apply_and_run_send_each_message_once_and_apply_leaves_one_that_is_refused(site, chat):
    def titles():
        return [each["title"] for each in chat.taken]

    site.kube.add_node("n0", gpus=8)
    site.push(queue(notify={"to": "chat", "events": ["started", "failed"]}), job("x"))
    site.settle(x="Running")
    assert titles() == ["ml/x started"]
    site.finish("x", 3)
    chat.status = 503
    done = site.apply()
    assert "Receiver chat is still to get 1 notification" in done.err and "s3cret" not in done.err
    site.wipe()
    with site.running():
        eventually(lambda: "answered 503" in (site.folder / "run.log").read_text())
        site.push(job("y"))
        eventually(lambda: site.phases().get("y") == "Running")
        chat.status = 200
        eventually(lambda: len(chat.taken) == 3)
    site.apply()
    assert sorted(titles()) == ["ml/x failed", "ml/x started", "ml/y started"]
    assert "s3cret" not in (site.folder / "run.log").read_text() + site.remote.git("log", "-p", "status")


def test_simulated_records_send_nothing(remote, chat, tmp_path):
    remote.commit({"a.yaml": queue(notify={"to": "chat", "events": "started"}), "x.yaml": job("x")})
    done = call("apply", remote.url, "--state", write_state(tmp_path / "state.json", [node("n0", 8)]))
    assert done.status == 0 and "attempts" in remote.git("show", "status-simulated:jobs/ml/x.yaml")
    assert chat.taken == [] and "outbox" not in remote.git("ls-tree", "status-simulated")
