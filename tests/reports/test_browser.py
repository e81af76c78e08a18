"""The page in headless Chromium, opened from a file in a frame as wide as a phone."""

import html
import http.server
import json
import os
import re
import subprocess
import threading

import pytest

pytestmark = pytest.mark.outside

FRAME = """<iframe src="page.html" width="380" height="700"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0], all = query => [...page.document.querySelectorAll(query)];
  all("details").forEach(fold => fold.open = true);
  const views = all("figure label").map(label => {
    label.click();
    const shown = [...label.parentNode.querySelectorAll(".view")].filter(view => view.offsetHeight);
    const root = page.document.documentElement;
    const switched = shown.length == 1 && shown[0] == label.nextSibling;
    return {title: label.textContent, switched, overflow: root.scrollWidth - root.clientWidth};
  });
  const fetched = page.performance.getEntriesByType("resource").map(entry => entry.name);
  document.querySelector("pre").textContent = JSON.stringify({width: page.innerWidth, views, fetched, ran: !!top.ran});
};
</script>"""
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync "
    "--disable-component-update --allow-file-access-from-files --dump-dom"
)


def browse(folder, page):
    """Without the page's security policy, which would hide a fault in its escaping."""
    page, policies = re.subn('<meta http-equiv="Content-Security-Policy".*', "", page)
    assert policies == 1
    (folder / "page.html").write_text(page, encoding="utf-8")
    (folder / "frame.html").write_text(FRAME)
    command = [os.environ.get("BERT_JAX_TEST_CHROMIUM", "chromium"), *FLAGS.split()]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"--user-data-dir={folder / 'profile'}"]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    done = subprocess.run([*command, (folder / "frame.html").as_uri()], capture_output=True, check=True, timeout=120)
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", done.stdout.decode())[1]))


def test_the_page_fits_a_phone_switches_views_fetches_nothing_and_runs_nothing(awkward, tmp_path):
    seen = browse(tmp_path, (awkward / "report.html").read_text(encoding="utf-8"))
    assert (seen["width"], seen["fetched"], seen["ran"]) == (380, [], False)
    assert {"tasks/mean", "tokens", "FLOPs", "time"} <= {view["title"] for view in seen["views"]}
    assert {(view["switched"], view["overflow"]) for view in seen["views"]} == {(True, 0)}


def test_those_checks_notice_a_faulty_page(awkward, tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/"
        faults = f'<img src="{address}" onerror="top.ran=1"><p style="width:500px">wide</p></main>'
        seen = browse(tmp_path, (awkward / "report.html").read_text(encoding="utf-8").replace("</main>", faults))
        server.shutdown()
    assert (seen["fetched"], seen["ran"]) == ([address], True) and seen["views"][0]["overflow"] > 0
