"""Working the teach app through its own routes, as its page does."""

import http.client
import json
import time
import uuid
from contextlib import closing
from urllib.parse import urlsplit


class Driver:
    def __init__(self, address):
        self.address, self._url = address, urlsplit(address)

    def call(self, name, /, **arguments):
        return self._post(f"api/{name}", arguments)

    def decide(self, name, /, **arguments):
        return self._post(f"decide/{name}?key={uuid.uuid4().hex}", arguments)

    def until(self, is_reached, every=0.1):
        """The first overview of which this holds."""
        while not is_reached(now := self.call("overview")):
            if now["trouble"]:
                raise RuntimeError(now["trouble"])
            time.sleep(every)
        return now

    def at_rest(self, every=0.1):
        return self.until(lambda now: not (now["is_reading"] or now["is_learning"]), every)

    def _post(self, path, arguments):
        with closing(http.client.HTTPConnection(self._url.netloc)) as connection:
            connection.request("POST", self._url.path + path, json.dumps(arguments))
            response = connection.getresponse()
            answer = json.load(response)
        if response.status != 200:
            raise RuntimeError(answer["error"])
        return answer
