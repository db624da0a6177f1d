"""An HTTP client that shares nothing with the server."""

import http.client
import json
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit


class Response(NamedTuple):
    status: int
    headers: Any
    text: str

    @property
    def json(self):
        return json.loads(self.text)


def get(url, path, headers=None, **parameters):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
    try:
        query = f"?{urlencode(parameters)}" if parameters else ""
        connection.request("GET", path + query, headers=headers or {})
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read().decode())
    finally:
        connection.close()


def ranking(answer):
    return {row["node"]: row["value"] for row in answer["nodes"]}
