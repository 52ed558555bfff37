"""As much of the Hugging Face hub as a download needs, on loopback."""

import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockHub(ThreadingHTTPServer):
    """Serves `files`, by `owner/name/path`. `fault` is None, an HTTP status, "silent" or "stalls"."""

    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.fault, self.requests = {}, None, []
        self.stalled, self.closing = threading.Event(), threading.Event()
        kept = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "ORT_"))}
        self.environment = kept | {
            "HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}",
            "HF_HOME": str(cache),
            "XDG_CACHE_HOME": str(cache),
            "no_proxy": "127.0.0.1",
        }
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        hub.requests.append((self.command, self.path))
        if hub.fault == "silent":
            hub.closing.wait()
            return None
        content = hub.files.get(self.path[1:].replace("/resolve/main/", "/"))
        refused = isinstance(hub.fault, int)
        self.send_response(hub.fault if refused else 404 if content is None else 200)
        if content is None and not refused:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("ETag", hashlib.sha256(content or b"").hexdigest())
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD() or b""
        if self.server.fault == "stalls":
            self.wfile.write(content[:100])
            self.server.stalled.set()
            self.server.closing.wait()
        else:
            self.wfile.write(content)

    def log_message(self, *_):
        pass
