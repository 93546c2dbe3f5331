"""The review page in Chromium, by keyboard alone."""

import base64
import struct
import zlib
from functools import partial

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from reeval_pipeline.records.rows import Graded
from reeval_pipeline.store.store import Store
from tests.support.pages import HOSTILE, SECRET, by_name
from tests.support.sessions import simple

expect.set_options(timeout=30_000)


@pytest.fixture
def graded(project, scripted):
    project.configure(server=scripted(by_name))
    for name in ("odd1", "odd2", "odd3", "bad", "good"):
        project.trace(name)
    project.cli("run")
    return project


def press(page, key, then):
    """And waits until the page shows that trace, with nothing left to save."""
    page.keyboard.press(key)
    expect(page.locator("#trace")).to_contain_text(then)
    page.evaluate("requests")


def test_label_undo_reload_and_calibrate(graded, review, page):
    server = review()
    page.goto(server.url)
    expect(page.locator("h1").first).to_have_text("The agent ran the tests.")
    expect(page.locator(".step.cited")).to_have_id("step-2")
    expect(page.locator("#diff")).to_contain_text("src/app.py")
    expect(page.locator("aside")).to_contain_text("Step two shows it.")
    page.keyboard.press("Control+p")
    press(page, "p", "odd2")
    page.keyboard.press("n")
    page.keyboard.type("pytest failed: see step 3")
    page.keyboard.press("Enter")
    press(page, "p", "odd3")
    assert [label["expected"] for label in server.labels] == ["pass", "pass"]
    press(page, "u", "odd2")
    expect(page.locator("#note")).to_have_value("pytest failed: see step 3")
    assert len(server.labels) == 1
    press(page, "f", "odd3")
    page.reload()
    expect(page.locator("#trace")).to_contain_text("odd3")
    expect(page.locator("[data-queue=review] b")).to_have_text("1")
    page.keyboard.press("p")
    expect(page.get_by_text("Nothing needs review")).to_be_visible()
    press(page, "u", "odd3")
    assert [(each["trace"], each["expected"], each["sampled"], each.get("note")) for each in server.labels] == [
        ("logs/odd1.jsonl", "pass", False, None),
        ("logs/odd2.jsonl", "fail", False, "pytest failed: see step 3"),
    ]
    counts = graded.json("calibrate")["counts"]
    assert (counts["labels"], counts["review"], counts["reviewVolume"]) == (2, 2, 3)


def test_the_sample_is_blind_until_the_label_is_given(graded, review, page):
    server = review("--sample", 1)
    for at in server.waiting("sample"):
        assert not any(word in server.item(at, "sample") for word in ("Step two", "cited", "confidence", 'class="tag'))
    page.goto(f"{server.url}#sample")
    said = {}
    for left in (2, 1, 0):
        expect(page.locator("#trace")).not_to_have_text(list(said)[-1] if said else "")
        name = page.locator("#trace").inner_text()
        page.keyboard.press("f")
        expect(page.locator("#last")).to_contain_text(name.removeprefix("logs/"))
        expect(page.locator("[data-queue=sample] b")).to_have_text(str(left))
        said[name] = page.locator("#last").inner_text()
    assert "the judge agreed" in said["logs/bad.jsonl"]
    assert "where the judge said ✓ pass" in said["logs/good.jsonl"]
    assert [label["sampled"] for label in server.labels] == [True] * 3
    report = graded.json("calibrate")
    assert (report["counts"]["falsePass"], report["counts"]["agree"], report["accuracy"]["weighted"]) == (1, 1, True)


def test_neither_the_editors_change_nor_the_pages_is_lost(graded, review, page):
    old = graded.labels(("good", "pass")).read_text()
    server = review()
    page.goto(server.url)
    expect(page.locator("#trace")).to_contain_text("odd1")
    typed = f"{old}- {{trace: logs/odd1.jsonl, artifact: config, eval: ran-tests, expected: fail}}\n"
    server.file.write_text(typed)
    page.keyboard.press("p")
    expect(page.locator("#problem")).to_contain_text("Not saved: this label changed")
    expect(page.locator("#earlier")).to_contain_text("Labelled fail")
    assert server.file.read_text() == typed
    press(page, "s", "odd2")
    press(page, "p", "odd3")
    server.file.write_text(f"# Saved from an old copy.\n{typed}")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#lost")).to_contain_text("without 1 of the answers")
    page.keyboard.press("r")
    expect(page.locator("#lost")).to_be_hidden()
    assert server.file.read_text().startswith(f"# Saved from an old copy.\n{typed}- trace: logs/odd2.jsonl\n")
    server.file.write_text("labels: [")
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")
    page.keyboard.press("p")
    expect(page.locator("#problem")).to_contain_text("invalid YAML")
    assert server.file.read_text() == "labels: ["


def png(width):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head, pixels = struct.pack(">IIBBBBB", width, 1, 8, 0, 0, 0, 0), zlib.compress(bytes(width + 1))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def test_markup_stays_text_secrets_are_masked_and_captures_show(project, scripted, review, page):
    evals = [{"id": "ran-tests", "assertion": f"{HOSTILE} {SECRET}"}]
    server = scripted(partial(by_name, reasoning=f"{HOSTILE} plum-7"))
    project.configure(evals, server=server)
    project.trace("odd", simple(f"Fix bug odd. {HOSTILE}", command=f"echo '{HOSTILE}' {SECRET}"))
    project.cli("run")
    project.labels(("odd", "pass", {"note": f"{HOSTILE} {SECRET}"}))
    project.configure(evals, server=server, judge={"redact": [r"plum-\d", r"[\w-]{43}"]})
    with Store(project.store) as store, store.shelf(Graded) as shelf:
        [row] = shelf
        [verdict] = row.verdicts
        state = store.blobs.put({"captures": [base64.b64encode(png(7)).decode()]})
        shelf.put(replace(row, verdicts=(replace(verdict, judged=replace(verdict.judged, trace_hash=state)),)))
    page.goto(review().url)
    for place in ("main h1", ".run", "#earlier", "#step-1", "#step-3"):
        expect(page.locator(place)).to_contain_text(HOSTILE)
    expect(page.locator("main img")).to_have_js_property("naturalWidth", 7)
    assert SECRET not in page.content()
    assert "plum-7" not in page.content()
