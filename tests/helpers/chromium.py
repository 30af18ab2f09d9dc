"""Headless Chromium with WebGPU, on a folder served at 127.0.0.1, driven through DevTools' pipe."""

import json
import os
import select
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.helpers.harness import browser

PATIENCE_SECONDS = 240
OPTIONS = [
    "--headless",
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    # SwiftShader is slow to compile its own zeroing of workgroup memory. Chromium then does it.
    "--disable-dawn-features=use_vulkan_zero_initialize_workgroup_memory_extension",
    "--remote-debugging-pipe",
]


class PageError(Exception):
    """What a script threw."""


class Page:
    def __init__(self, process, origin):
        self._process, self._origin = process, origin
        self._unread, self._sent, self._session = b"", 0, {}
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **target)
        self._call("Page.enable")

    def open(self, path):
        self._call("Page.navigate", url=f"{self._origin}/{path}")
        while self._receive().get("method") != "Page.loadEventFired":
            pass

    def run(self, body, **arguments):
        """What the body of an async function returns. Arguments and result pass as JSON."""
        values = json.dumps(json.dumps(list(arguments.values())))
        call = f"(async ({', '.join(arguments)}) => {{{body}\n}})(...JSON.parse({values}))"
        reply = self._call(
            "Runtime.evaluate", expression=f"{call}.then(JSON.stringify)", awaitPromise=True
        )
        if "exceptionDetails" in reply:
            raise PageError(reply["result"].get("description"))
        return json.loads(reply["result"].get("value", "null"))

    def _call(self, method, **params):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._receive()).get("id") != self._sent:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def _receive(self):
        pieces, pipe = [self._unread], self._process.stdout
        while b"\0" not in pieces[-1]:
            assert select.select([pipe], [], [], PATIENCE_SECONDS)[0], "the browser hangs"
            pieces.append(os.read(pipe.fileno(), 1 << 20))
            assert pieces[-1], "the browser ended"
        message, self._unread = b"".join(pieces).split(b"\0", 1)
        return json.loads(message)


class _Files(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Cache-Control", "no-store")
        super().end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def _serving(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def open_page(folder):
    # DevTools reads descriptor 3 and writes 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", browser(), *OPTIONS]
    command.append(f"--user-data-dir={folder / '.profile'}")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # These would hide the Vulkan driver that Chromium brings with it.
    env = {name: value for name, value in os.environ.items() if not name.startswith("VK_")}
    with (
        _serving(folder) as origin,
        subprocess.Popen(command, **pipes, env=env, start_new_session=True) as process,
    ):
        try:
            yield Page(process, origin)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
