"""`opscope report`, in a real browser."""

import contextlib
import json
import re

import pytest
from browser import chromium
from conftest import BUILD
from sample_traces import ODD_NAMES, record_script, record_training, write_gpu_job

COLOURS_IN = """(canvas) => {
  const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  return new Set(new Uint32Array(pixels.buffer)).size;
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page. None may throw, open a dialog or ask for anything but itself."""
    troubles = []

    def open_page(name="report.html", **options):
        address = (tmp_path / name).as_uri()
        page = pages.enter_context(
            contextlib.closing(browser.new_context(offline=True, **options))
        ).new_page()
        page.on("pageerror", lambda error: troubles.append(error.message))
        page.on("console", lambda message: troubles.append(message.text) if message.type == "error" else None)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: troubles.append(request.url) if request.url != address else None)
        page.goto(address)
        page.wait_for_selector("html[data-drawn-ms]", state="attached")
        return page

    with contextlib.ExitStack() as pages:
        yield open_page
    assert troubles == []


@pytest.fixture
def page(opscope, tmp_path, visit):
    opscope("report", write_gpu_job(tmp_path / "job", ranks=3, steps=12, slow_step=7, names=ODD_NAMES))
    return visit()


def sections(page):
    return page.locator("nav a").all_inner_texts()


def tip_after(page, section, *keys):
    page.locator(f"#{section} canvas").focus()
    for key in keys:
        page.keyboard.press(key)
    return " ".join(page.locator("#tip").inner_text().split())


def names_in(page, section):
    return page.locator(f"#{section} tbody td.wide").all_text_contents()


def test_a_job_on_devices_has_every_section_and_the_summarys_findings(opscope, page):
    expected = (
        "Findings,Steps,Timeline,Critical path,What if,Flame,Ranks,Memory,Devices,Operators,Layers,Tasks"
    )
    assert sections(page) == [*expected.split(","), "Quality"]
    assert names_in(page, "critical-path")[0] == opscope.json("path", "job")["rows"][0]["name"]
    assert names_in(page, "what-if")[0] == "class:compute × 0.5"
    findings = opscope.json("summary", "job")["findings"]
    assert page.locator(".finding .id").all_inner_texts() == [finding["id"] for finding in findings]
    assert [canvas.evaluate(COLOURS_IN) > 10 for canvas in page.locator("canvas").all()] == [True] * 5
    assert "1.00 ms" in page.locator(".tile").first.inner_text()


def test_sections_without_data_are_left_out(opscope, visit):
    script = "import time\nwith opscope.scope('alone'): time.sleep(0.01)"
    opscope("report", record_script(opscope, script, "--stacks", "off"))
    assert sections(visit()) == ["Timeline", "Flame", "Operators", "Quality"]


def test_the_keyboard_reads_each_chart(page):
    slow = tip_after(page, "steps", "Home", *["ArrowRight"] * 7)
    assert slow.startswith("Step 7") and "time 3.00 ms" in slow
    assert tip_after(page, "ranks", "Home", "ArrowDown", "ArrowDown", "ArrowRight").startswith(
        "Step 1, rank 2"
    )
    assert tip_after(page, "flame", "ArrowDown").startswith("all host")
    assert "rank 0, device 0 2.10 MB" in tip_after(page, "memory", "End")


def test_tab_reaches_every_control(page):
    controls = page.locator("a:visible, button:visible, input:visible, canvas:visible")
    controls.evaluate_all("(all) => all.forEach((node) => (node.onfocus = () => (node.dataset.seen = 1)))")
    for _ in range(controls.count() + 20):
        page.keyboard.press("Tab")
    assert page.locator("[data-seen]").count() == controls.count() > 30


def test_the_timeline_links_tasks_to_launches_zooms_and_shows_the_slowest_step(page):
    seen = [tip_after(page, "timeline", "ArrowDown") for _ in range(12)]
    assert any(re.match("gemm .* launched in aten::mm after its launch 20.0 µs", tip) for tip in seen)
    remark = page.locator("#timeline .head")
    assert "1.00 ms" in remark.inner_text() and "showing" not in remark.inner_text()
    page.get_by_label("Zoom in", exact=True).click()
    assert "showing 500 µs from 250 µs" in remark.inner_text()
    page.get_by_role("button", name="Slowest step").click()
    assert re.search("step 7 of rank . · 3.00 ms", remark.inner_text())


def test_tables_sort_and_are_searched(opscope, page):
    tasks = opscope.json("tasks", "job")["rows"]
    assert names_in(page, "tasks") == [row["name"] for row in tasks]
    page.locator("#tasks").get_by_role("button", name="total").click()
    page.locator("#tasks").get_by_role("button", name="total").click()
    assert names_in(page, "tasks") == [row["name"] for row in reversed(tasks)]
    page.get_by_label("Search Operators").fill("ATEN::")
    assert sorted(names_in(page, "operators")) == ["aten::copy_", "aten::mm", "aten::relu"]


def test_names_stay_text(page):
    page.locator("#operators").get_by_role("button", name="Show all").click()
    assert set(names_in(page, "operators")) >= set(ODD_NAMES)
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_the_theme_follows_the_system_and_its_button(page, visit):
    def lightness(shown):
        colour = shown.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour)[:3]))

    assert lightness(visit(color_scheme="dark")) < 60 and lightness(page) > 200
    before = page.locator("#steps canvas").evaluate("(canvas) => canvas.toDataURL()")
    page.get_by_label("Use the dark theme").click()
    assert lightness(page) < 60
    assert page.locator("#steps canvas").evaluate("(canvas) => canvas.toDataURL()") != before


@pytest.mark.usefixtures("page")
def test_a_phone_does_not_scroll_sideways(visit):
    assert (
        visit(viewport={"width": 390, "height": 800}).evaluate("document.documentElement.scrollWidth") <= 390
    )


def test_run_writes_the_report_of_real_training(opscope, visit):
    record_training(opscope, ranks=2)
    page = visit("run.html")
    assert {"Steps", "Timeline", "Flame", "Ranks", "Memory", "Operators", "Layers"} <= set(sections(page))
    assert "Tasks" not in sections(page) and "Complete" in page.locator("#quality").inner_text()


def test_a_diff_names_its_cause(opscope, tmp_path, visit):
    sides = [write_gpu_job(tmp_path / f"job{us}", steps=12, gemm_us=us, names=ODD_NAMES) for us in (200, 400)]
    answer = opscope.json("diff", *sides, "--report", "report.html")
    page = visit()
    assert page.locator(".verdict h2").inner_text() == answer["message"].replace("`", "")
    assert sections(page) == ["Noise", "Steps", "Operators", "Layers", "Tasks", "Quality"]
    assert page.locator("#tasks tbody tr", has_text="gemm").inner_text().split()[-1] == "slower"


def test_every_real_trace_is_drawn(opscope, shared_traces, tmp_path, visit):
    for case in json.loads((shared_traces / "expected.json").read_text()):
        if not case.get("refused"):
            opscope("report", shared_traces / case["trace"])
            assert (tmp_path / "report.html").stat().st_size < 5e6, case["trace"]
            page = visit()
            assert "Quality" in sections(page), case["trace"]
            assert not re.search(r"\bNaN\b|\bundefined\b|\[object", page.inner_text("main")), case["trace"]
            page.close()


def test_requests_are_drawn_over_their_steps(opscope, visit):
    opscope("run", "-o", "trace", "--", BUILD / "examples/batching_server", 12, 6)
    opscope("report", "trace")
    page = visit()
    assert {"Requests", "Latencies"} <= set(sections(page))
    assert page.locator("#requests canvas").evaluate(COLOURS_IN) > 4
    assert re.match(
        r"chat 2 · done total .* first token .* tokens 12",
        tip_after(page, "requests", "ArrowDown", "ArrowDown"),
    )


def test_the_page_has_the_terminals_units_and_warnings(opscope, tmp_path, visit):
    durations_us = [0.004, 0.9996, 12.345, 999.4, 999.6, 45_678, 7e6, 599e6, 601e6, 7.2e9]
    events = [
        {"ph": "X", "name": f"n{at}", "pid": 1, "tid": at, "ts": 1, "dur": us}
        for at, us in enumerate(durations_us)
    ]
    events.append({"ph": "X", "name": "backwards", "pid": 1, "tid": 1, "ts": 5, "dur": -2})
    (tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))
    done = opscope("ops", "trace.json", env={"COLUMNS": "200"})
    opscope("report", "trace.json", "-o", "report.html")
    page = visit()
    [warning] = [line.removeprefix("warning: ") for line in done.stderr.splitlines() if line]
    assert warning in page.inner_text("main")
    shown = [" ".join(row.split()) for row in page.locator("tr").all_inner_texts()]
    printed = [" ".join(line.split()) for line in done.stdout.splitlines()[1:]]
    assert len(printed) == len(durations_us) and set(printed) <= set(shown)
