"""Times the completer from key to screen in JupyterLab: python scripts/measure_keys.py CORPUS. Needs chromium.

Each real caption is typed at a steady pace. A key's time runs from its keydown to the first frame with suggestions.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import expect, sync_playwright

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "widgets"))

from lab_driver import open_lab

# Rows are drawn only for the text as it stands. A key that is overtaken waits for those of a later one.
STOPWATCH = """(box) => {
    const widget = box.closest(".cc");
    let [waiting, pressed] = [[], 0];
    window.keyTimes = [];

    box.addEventListener("keydown", ({ timeStamp }) => (pressed = timeStamp));
    box.addEventListener("input", () => waiting.push(pressed));
    (function frame() {
        if (widget.querySelector(".cc-option")) {
            window.keyTimes.push(...waiting.map((start) => performance.now() - start));
            waiting = [];
        }
        if (widget.isConnected) requestAnimationFrame(frame);
    })();
}"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", type=Path)
parser.add_argument("--captions", type=int, default=8, help="of the validation split")
parser.add_argument("--pause", type=int, default=200, help="milliseconds between keys")
options, times = parser.parse_args(), []

with (
    tempfile.TemporaryDirectory() as folder,
    sync_playwright() as playwright,
    open_lab(playwright, Path(folder)) as lab,
):
    lab.run("import ctrlcic_lib as cc\nfrom ctrlcic_widgets import *\ncaptioner = cc.load_captioner()")
    lab.run(f"examples = cc.read_corpus({str(options.corpus.resolve())!r}).split('val')")
    for row in range(options.captions):
        completer = lab.show(f"completer = CaptionCompleter(examples[{row}], captioner); completer")
        rows, box = completer.locator(".cc-option"), completer.get_by_role("combobox")
        expect(rows.first).to_be_visible(timeout=600_000)
        box.evaluate(STOPWATCH)
        box.press_sequentially(lab.python(f"examples[{row}].captions[0]"), delay=options.pause, timeout=0)
        expect(rows.first).to_be_visible()
        times += lab.page.evaluate("window.keyTimes")
        lab.run("completer.close()")
median, slow = np.percentile(times, [50, 95])
print(f"{len(times)} keys: median {median:.0f} ms, 95th percentile {slow:.0f} ms")
