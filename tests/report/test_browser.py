"""The pages as Chromium lays them out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)
# Frames, because a window cannot be as narrow as a phone.
MEASURE = """<pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(Array.from(frames, frame => {
  const page = frame.document, all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
  const level = svg => [...svg.querySelectorAll("text")].filter(text => Math.abs(text.getScreenCTM().b) < 0.01);
  return {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    tags: [...new Set(all("body *").map(element => element.localName))],
    requests: frame.performance.getEntriesByType("resource").map(entry => entry.name),
    addresses: all("*").flatMap(element => [...element.attributes])
      .filter(each => ["src", "href"].includes(each.localName)).map(each => each.value),
    text: page.body.innerText,
    drawn: all("svg text").map(text => text.textContent),
    smallest: Math.min(...all("svg text").map(text => box(text).height)),
    cut: all("svg text").filter(text => box(text).left < 0 || box(text).right > frame.innerWidth).length,
    overlaps: all("svg").flatMap(svg => level(svg).flatMap((a, place, texts) =>
      texts.slice(0, place).filter(b => meet(box(a), box(b))).map(b => [a.textContent, b.textContent]))),
  };
}));
</script>"""


@pytest.fixture(scope="module")
def views(runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    frames = "".join(
        f'<iframe src="{(run / "report.html").as_uri()}" width={width} height=800></iframe>'
        for run in runs.values()
        for width in (1280, 360)
    )
    (folder / "frames.html").write_text(f"<!doctype html><meta charset=utf-8>{frames}{MEASURE}")
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [CHROMIUM, *FLAGS.split(), *as_root, f"--user-data-dir={folder}", (folder / "frames.html").as_uri()]
    dump = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    found = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dump, re.DOTALL)[1]))
    assert len(found) == 2 * len(runs)
    return found


def test_nothing_scrolls_sideways_overlaps_or_is_too_small(views):
    for view in views:
        assert (view["overflow"], view["cut"], view["overlaps"]) == (0, 0, [])
        assert view["smallest"] >= 8


def test_names_stay_text(views):
    for view in views:
        assert not {"script", "img", "iframe", "u"} & set(view["tags"])
        assert all(name in view["text"] for name in ("<script>alert(1)</script>", "<iframe src=x>", "전용 면적"))
        assert {"전용 면적", "강남구", "Mapo", "</svg><b>$x$</b>", "{{ 7*7 }} & co"} <= set(view["drawn"])


def test_nothing_is_fetched(views):
    for view in views:
        assert view["requests"] == []
        assert all(address.startswith(("#", "data:")) for address in view["addresses"])
