"""`prefixd` with one bug planted for each check of the fault run."""

import asyncio
import socket
import sys
from itertools import count

from proxy.checkpoints.archive import Archive
from proxy.cli import main
from proxy.relay.planned import PlannedRelay
from proxy.relay.responses import BufferedResponse, StreamedResponse
from proxy.relay.sender import UpstreamSender

numbers, pairs, hoard, bodies = count(), count(), [], []
serve, deliver, call = PlannedRelay.serve, BufferedResponse.deliver, UpstreamSender._build_call


async def leak_and_crash(self, *arguments):
    hoard.append(b"x" * 200_000)
    if next(numbers) % 20 == 0:
        hoard.append((socket.socket(), asyncio.create_task(asyncio.Event().wait())))
        raise KeyError
    await serve(self, *arguments)


async def deliver_an_earlier_body(self, *arguments):
    bodies.append(self._body)
    if len(bodies) % 10 == 0:
        self._body = bodies[-2]
    await deliver(self, *arguments)


async def break_a_tool_pair(self):
    made = await call(self)
    if b'_id": "' in made.body and next(pairs) % 50 == 0:
        made.body = made.body.replace(b'_id": "', b'_id": "x', 1)
    return made


async def forget_to_save(self, checkpoint):
    pass


if __name__ == "__main__":
    PlannedRelay.serve, BufferedResponse.deliver = leak_and_crash, deliver_an_earlier_body
    UpstreamSender._build_call, Archive.save = break_a_tool_pair, forget_to_save
    StreamedResponse._end = lambda self: self._reader.close()
    sys.exit(main())
