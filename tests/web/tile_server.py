"""A server of map tiles on loopback, each of one plain colour."""

import io
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from PIL import Image


@contextmanager
def tile_server(colour_of):
    """`colour_of(z, x, y)` gives a tile's colour, or None if there is no such tile."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            tile = tuple(map(int, self.path.removesuffix(".png").split("/")[1:]))
            requests.append(tile)
            if (colour := colour_of(*tile)) is None:
                return self.send_error(404)
            Image.new("RGB", (256, 256), colour).save(body := io.BytesIO(), "png")
            self.send_response(200)
            self.send_header("Content-Type", "image/png")
            self.end_headers()
            return self.wfile.write(body.getvalue())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            origin = f"http://127.0.0.1:{server.server_port}"
            yield SimpleNamespace(origin=origin, url=origin + "/{z}/{x}/{y}.png", requests=requests)
        finally:
            server.shutdown()
