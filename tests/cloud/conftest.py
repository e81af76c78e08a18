"""A bucket on loopback. Only child processes talk to it, since Google's libraries read their settings on import."""

import contextlib
import functools
import os
import socketserver
import threading
import urllib.parse
import urllib.request
from http import HTTPStatus

import pytest
from gcp_storage_emulator import server
from gcp_storage_emulator.exceptions import NotFound
from gcp_storage_emulator.handlers import buckets
from gcp_storage_emulator.storage import Storage


class Handler(server.RequestHandler):
    """Adds what TensorStore needs and the emulator lacks: an object's generation, and requests conditional on it."""

    def handle_one_request(self):
        with contextlib.suppress(ConnectionError):  # gcsfs drops requests that it no longer needs
            self.rfile.peek(1)  # an idle connection must not hold the lock
            with self.server.lock:
                super().handle_one_request()

    def parse_request(self):
        if not super().parse_request():
            return False
        address = urllib.parse.urlparse(self.path)
        query = dict(urllib.parse.parse_qsl(address.query))
        name = query.get("name") or urllib.parse.unquote(address.path.partition("/o/")[2])
        self.server.requests.append((self.command, name, query))
        try:
            self.generation = self.storage.get_file_obj("bucket", name)["generation"]
        except NotFound:
            self.generation = "0"
        if "/b/private" in address.path:
            return self.refuse(HTTPStatus.UNAUTHORIZED)
        if self.command == "GET" and self.generation == "0":
            return True
        if query.get("ifGenerationMatch", self.generation) != self.generation:
            return self.refuse(HTTPStatus.PRECONDITION_FAILED)
        return query.get("ifGenerationNotMatch") != self.generation or self.refuse(HTTPStatus.NOT_MODIFIED)

    def refuse(self, status):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def end_headers(self):
        if self.command == "GET":
            self.send_header("x-goog-generation", self.generation)
        super().end_headers()


class Bucket(socketserver.ThreadingTCPServer):
    """gs://bucket, and gs://private, which admits no one."""

    daemon_threads, request_queue_size = True, 128

    def __init__(self, home):
        self.storage, self.lock, self.requests, self.home = Storage(use_memory_fs=True), threading.Lock(), [], home
        buckets.create_bucket("bucket", self.storage)
        super().__init__(("127.0.0.1", 0), functools.partial(Handler, self.storage))
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def host(self, name):
        """The environment of a machine that has its own disk, no credentials, and no address but the emulator's."""
        return {
            **{key: os.environ[key] for key in ("PATH", "JAX_PLATFORMS")},
            "HOME": str(self.home / name),
            "EPATH_USE_TF": "0",
            "NO_GCE_CHECK": "true",  # google-auth and gcsfs then ask no metadata server
            "GCSFS_NO_TELEMETRY": "true",
            "STORAGE_EMULATOR_HOST": self.url,
            "FSSPEC_GCS_TOKEN": "anon",
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",  # it would ask for the bucket's kind over gRPC
            "TENSORSTORE_GCS_HTTP_URL": self.url,
            "TENSORSTORE_GCS_BACKEND": "gcs",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "anonymous",  # TensorStore's only way not to ask a metadata server
            "HF_HUB_OFFLINE": "1",
        }

    def put(self, name, content):
        address = f"{self.url}/upload/storage/v1/b/bucket/o?uploadType=media&name={urllib.parse.quote(name)}"
        request = urllib.request.Request(address, content, {"Content-Type": "application/octet-stream"})
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()

    def get(self, name):
        return self.storage.get_file("bucket", name)

    def names(self, prefix):
        with self.lock:
            return [file["name"].removeprefix(prefix) for file in self.storage.get_file_list("bucket", prefix)[0]]

    def downloads(self, prefix):
        return [name for _, name, query in self.requests if query.get("alt") == "media" and name.startswith(prefix)]


@pytest.fixture
def bucket(tmp_path):
    with Bucket(tmp_path) as bucket:
        threading.Thread(target=bucket.serve_forever, daemon=True).start()
        yield bucket
        bucket.shutdown()
