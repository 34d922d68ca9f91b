"""`ulmus ui` in Chromium: a long run against a short one, and a watched run against one left alone."""

import contextlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from playwright.sync_api import Browser, sync_playwright

import ulmus

LENGTHS = (1000, 100_000)
MEASURES = dict.fromkeys("xyz", (0, 1, 12))  # as many niches as Sodarace has
ROUNDS = 5
WATCHED = {"random": (["--operator", "random", "--budget", "3000"], 3), "the model": (["--budget", "128"], 2)}


def score(text: str) -> ulmus.Score:
    fitness, *measures = (float(word) * 7.3 % 1 for word in text.split())
    return ulmus.Score(fitness, dict(zip(MEASURES, measures, strict=True)))


@contextlib.contextmanager
def served(folder: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "ulmus", "ui", folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def looked(browser: Browser, folder: Path) -> tuple[float, float]:
    """Seconds to the first view, with a new server and nothing cached, and from a click to a genome."""
    until = """([selector, old]) => new Promise(function check(done, fail) {
        const text = document.querySelector(selector)?.outerHTML;
        if (performance.now() > 60000) fail(new Error(`No new ${selector}`));
        else text && text !== old ? done(text) : setTimeout(check, 1, done, fail);
    })"""
    elites = ulmus.open_run(folder).archive  # the page has the first measure up, and the second across
    filled = sorted({(int(one.measures["y"] * 12), int(one.measures["x"] * 12)) for one in elites})
    with served(folder) as address, browser.new_context() as context:
        page, began = context.new_page(), time.perf_counter()
        page.goto(address, wait_until="commit")
        page.evaluate(until, ["canvas[aria-busy]", ""])
        first, clicks, genome = time.perf_counter() - began, [], ""
        box = page.locator(".frame").bounding_box()
        for across, up in filled[:: len(filled) // 9]:
            x, y = box["width"] * (across + 0.5) / 12, box["height"] * (11.5 - up) / 12
            began = time.perf_counter()
            page.mouse.click(box["x"] + x, box["y"] + y)
            genome = page.evaluate(until, [".cm-line", genome])
            clicks.append(time.perf_counter() - began)
        return first, statistics.median(clicks)


def lengths(browser: Browser, top: Path) -> None:
    for length in LENGTHS:
        settings = {"language": "text", "operator": "jitter", "measures": MEASURES, "progress": False}
        result = ulmus.evolve(
            score, ["3.14 2.71 1.61 1.41"], budget=length, out=top / str(length), **settings
        )
        print(f"{length:,} children: {len(result.archive):,} elites", flush=True)
    rounds = [[looked(browser, top / str(length)) for length in LENGTHS] for _ in range(ROUNDS)]
    for at, name in enumerate(("first view", "click")):
        short, long = (
            1000 * statistics.median(times[at] for times in side) for side in zip(*rounds, strict=True)
        )
        print(f"{name}: {short:.0f} ms, then {long:.0f} ms, {long / short:.2f}x (target: 2x)", flush=True)


def watched(browser: Browser, folder: Path, flags: list[str], *, is_open: bool) -> tuple[float, float]:
    """The run's seconds, and the seconds of CPU that the server and the browser took meanwhile."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with served(folder) as address, browser.new_context(viewport={"width": 1400, "height": 860}) as context:
        if is_open:
            context.new_page().goto(address)
        time.sleep(2)
        others = psutil.Process().children(recursive=True)
        before, began = _cpu(others), time.perf_counter()
        command = [sys.executable, "-m", "ulmus", "run", "sodarace", "--out", folder, *flags]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - began, _cpu(others) - before


def _cpu(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes if process.is_running())


def slowdown(browser: Browser, top: Path) -> None:
    for name, (flags, count) in WATCHED.items():
        times = {False: [], True: []}
        for is_open in [False, True, True, False, False, True][: 2 * count]:
            times[is_open].append(watched(browser, top / "run", flags, is_open=is_open))
        (alone, _), (seen, cpu) = (map(statistics.fmean, zip(*side, strict=True)) for side in times.values())
        each = "; ".join(" ".join(f"{seconds:.1f}" for seconds, _ in side) for side in times.values())
        print(
            f"Sodarace with {name}: {alone:.1f} s, and {seen:.1f} s when watched, {seen / alone - 1:+.1%} "
            f"(target: 5%; each: {each}). Server and browser took {cpu / seen:.1%} of a core",
            flush=True,
        )


def main() -> None:
    Path("runs").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir="runs") as top, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for part in (lengths, slowdown):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(browser, Path(top))


if __name__ == "__main__":
    main()
