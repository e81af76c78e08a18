import http.server
import json
import os
import subprocess
import sys
import threading

import pytest

from bert_jax.errors import UserError
from bert_jax.text.hub import find_file

SCRIPT = """
import json, sys
from bert_jax.errors import UserError
from bert_jax.text.hub import find_file

def find(name, file):
    try:
        return (path := find_file(name, file)) and path.read_text()
    except UserError as error:
        return str(error)

print(json.dumps([find(*wanted.rsplit("/", 1)) for wanted in sys.argv[1:]]))
"""


class Hub(http.server.BaseHTTPRequestHandler):
    """Every model has only a config.json. The owner's name decides how anything else is answered."""

    def do_HEAD(self):
        owner, commit = self.path.split("/")[1], {"X-Repo-Commit": "a" * 40}
        if owner in ("hub", "mirror", "tohoku-nlp") and self.path.endswith("/config.json"):
            status, headers = 200, commit | {"ETag": '"b"', "Content-Length": "2"}
        else:
            status, headers = {
                "hub": (404, commit | {"X-Error-Code": "EntryNotFound"}),
                "unknown": (404, {"X-Error-Code": "RepoNotFound"}),
                "refused": (403, {}),
            }.get(owner, (404, {}))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"{}")


def test_absence_is_told_from_failure_and_remembered(tmp_path):
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def find(*wanted, offline="0"):
            environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
                "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "HF_HOME": str(tmp_path),
                "HF_HUB_OFFLINE": offline,
                "HF_HUB_DISABLE_TELEMETRY": "1",
                "no_proxy": "127.0.0.1",
            }
            return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT, *wanted], env=environment))

        known = ["hub/m/vocab.txt", "mirror/m/vocab.txt", "mirror/m/config.json", "cl-tohoku/m/config.json"]
        *found, unknown, refused = find(*known, "unknown/m/vocab.txt", "refused/m/vocab.txt")
        *cached, never_asked = find(*known, "mirror/m/tokenizer_config.json", offline="1")
        server.shutdown()
    assert found == cached == [None, None, "{}", "{}"]
    assert "no such model or refuses it (HTTP 404)" in unknown
    assert "no such model or refuses it (HTTP 403)" in refused
    assert "cannot be reached to ask for its tokenizer_config.json" in never_asked


def test_a_folder_and_a_path_that_is_none(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert find_file(str(tmp_path), "config.json").read_text() == "{}"
    assert find_file(str(tmp_path), "vocab.txt") is None
    with pytest.raises(UserError, match="neither a folder nor a hub name"):
        find_file(str(tmp_path / "missing"), "config.json")
