"""What a store holds, read from outside prefixd, and histories that take room in it."""

import base64
import random
import sqlite3
from contextlib import closing

import redis

from tests.support import Conversation


def stored_keys(url):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            return {key.decode() for (key,) in database.execute("SELECT key FROM keys")}
    with redis.Redis.from_url(url) as client:
        return {key.decode().removeprefix("prefixd:1:") for key in client.keys("prefixd:1:*")}


def noise(seed, size):
    """Text that compresses to about `size` bytes."""
    return base64.b64encode(random.Random(seed).randbytes(size)).decode()


def long_talk(dialect, proxy, label="talk", size=60_000, **options):
    """A conversation, not yet sent, that is compacted under `max_tokens=6000` and archives `size` bytes."""
    talk = Conversation(dialect, proxy, **{"system": "Be brief.", "tools": ["read"]} | options)
    for index in range(41):
        text = f"{label} {index}: {noise(f'{label}{index}', size // 20) if index % 2 else 'Go on.'}"
        talk.history.append({"role": ("user", "assistant")[index % 2], "content": text})
    return talk
