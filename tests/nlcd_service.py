"""A loopback stand-in for the USGS coverage service, with its known ways of failing."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import rasterio
from affine import Affine

CODES = np.uint8([11, 21, 22, 41, 42, 81, 90])
MESSAGES = {
    "404": (404, b'{"error": "Not Found"}'),
    "503": (503, b"Busy"),
    "xml": (200, b"<Report><ServiceException>Could not find layer</ServiceException></Report>"),
}


class Service(ThreadingHTTPServer):
    """Each request takes the next failure from `script`, and is answered properly once that is empty."""

    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), Handler)
        self.cache, self.script, self.requests = cache, [], 0
        self.url = f"http://127.0.0.1:{self.server_port}/wcs"
        self.stalled, self.stopped = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()

    @staticmethod
    def truth(x, y, year):
        return CODES[np.add.outer(y.astype(int) // 90 * 3 + year, x.astype(int) // 120) % len(CODES)]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        failure = self.server.script.pop(0) if self.server.script else None
        status, body = MESSAGES.get(failure) or (200, self.tiff(failure))
        body = body[: len(body) // 2] if failure == "cut tiff" else body
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if failure in ("cut", "stall") else body)
        if failure == "stall":
            self.server.stalled.set()
            self.server.stopped.wait()

    def tiff(self, failure):
        query = dict(parse_qsl(urlsplit(self.path).query))
        left, bottom, right, top = map(float, query["bbox"].split(","))
        x, y = np.arange(left + 15, right, 30), np.arange(top - 15, bottom, -30)
        assert (query["crs"], int(query["width"]), int(query["height"])) == ("EPSG:5070", len(x), len(y))
        values = self.server.truth(x, y, int(query["time"][:4]))
        gaps = {"blank": np.s_[:], "coast": np.s_[::2], "holes": np.s_[self.server.requests :: 9]}
        values[gaps.get(failure, np.s_[:0])] = 250
        values = {"small": values[1:], "blended": values + 1}.get(failure, values)
        transform = Affine(30, 0, left + (15 if failure == "shifted" else 4e-4), 0, -30, top)
        with rasterio.MemoryFile() as memory:
            with memory.open("GTiff", *values.shape[::-1], 1, None, transform, "uint8", 250) as file:
                file.write(values, 1)
            return memory.read()

    def log_message(self, *_):
        pass
