"""Files packed into this executable."""

import functools
import hashlib
import json
from pathlib import Path


def read(name):
    return __loader__.get_data(str(Path(__file__).with_name(name)))


@functools.cache
def release():
    return json.loads(read("release.json"))


def digest():
    return hashlib.sha256(read("release.json")).hexdigest()


def version():
    return f"{release()['version']} ({digest()[:8]})"
