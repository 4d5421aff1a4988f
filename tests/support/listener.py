"""Receives the notices that the real Apprise sends."""

import contextlib
import json

from loopeng.cli.demo.scripted import scripted_model
from tests.support.models import failure


class Listener:
    def __init__(self):
        self.titles, self.bodies, self.status = [], [], 202

    def __call__(self, message):
        if self.status == 202:
            self.titles.append(message["title"])
            self.bodies.append(message["message"])
        self.last = json.dumps(message)
        return failure(self.status)


@contextlib.contextmanager
def listening():
    with scripted_model(heard := Listener()) as url:  # any server that takes JSON works
        heard.address = url.replace("http:", "json:")
        yield heard
