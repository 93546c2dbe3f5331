import socket
import subprocess
import sys

import httpx

from tests.support.pages import by_name


def test_only_its_own_page_is_answered(project, review):
    project.configure([{"id": "read", "grader": "human", "assertion": "x"}])
    project.trace()
    project.cli("run")
    server = review()
    body = {"queue": "review", "item": 0, "expected": "pass", "known": ""}
    ours = {"origin": server.origin}
    refused = [
        server.http.get(f"{server.origin}/"),
        server.http.get(f"{server.origin}/wröng/state"),
        server.http.get("state", headers={"host": "other.example"}),
        server.http.get("state", headers={"origin": "http://other.example"}),
        server.http.post(f"{server.origin}/wrong/answer", json=body, headers=ours),
        server.http.post("answer", json=body),
        server.http.post("answer", json=body, headers={"origin": "null"}),
        server.http.post("answer", json=body, headers={"origin": "http://127.0.0.1:1"}),
        server.http.post("answer", json=body, headers={"host": "other.example", "origin": "http://other.example"}),
    ]
    assert [each.status_code for each in refused] == [httpx.codes.FORBIDDEN] * len(refused)
    bad = [body | {"expected": "maybe"}, body | {"item": -1}, body | {"item": 9}, {}]
    assert [server.post("answer", **each).status_code for each in bad] == [400, 409, 409, 400]
    assert [server.http.get(path).status_code for path in ("items/other/0", "undo")] == [400, 405]
    assert not server.file.exists()
    assert "frame-ancestors 'none'" in server.http.get("").headers["content-security-policy"]
    assert server.post("answer", **body).is_success
    assert server.post("undo").is_success
    assert not server.file.exists()


def test_the_sample_takes_as_many_from_each_outcome_whatever_is_labelled(project, scripted, review):
    project.configure(server=scripted(by_name))
    names = [f"{kind}{n}" for kind, count in (("good", 12), ("odd", 3), ("bad", 1)) for n in range(count)]
    for name in names:
        project.trace(name)
    project.cli("run")
    server = review("--sample", 2)
    drawn = server.waiting("sample")
    for _ in range(3):
        server.answer("fail", note="From the queue.")
    assert server.waiting("sample") == drawn
    for _ in drawn:
        server.answer("pass", "sample")
    assert (server.waiting("sample"), server.waiting()) == ([], [])
    sampled = [label for label in server.labels if label["sampled"]]
    assert sorted(label["trace"][5:8] for label in sampled) == ["bad", "goo", "goo", "odd", "odd"]
    assert [label.get("note") for label in sampled if "odd" in label["trace"]] == ["From the queue."] * 2
    assert len(review("--sample", 3).waiting("sample")) == 2


def test_refusals(project):
    project.configure()
    project.trace()
    assert "no verdicts are stored" in project.refusal("review")
    project.cli("run")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "choose another with --port" in project.refusal("review", "--port", taken.getsockname()[1])
    project.write("labels.yaml", "version: 1\nlabels:\n- trace: a\n")
    assert "labels.yaml:3: labels[0].artifact is missing" in project.refusal("review")


def test_grading_loads_nothing_of_the_pages():
    script = "import sys, reeval_pipeline.cli.app, reeval_pipeline.cli.grading; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"plotly", "jinja2", "starlette", "uvicorn"}.intersection(loaded)
