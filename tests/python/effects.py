"""What a stream does, ids aside."""

import numpy as np

from tests.oracle import stream


def effects(words):
    found = []
    for event in stream.decode(list(words)):
        if isinstance(event, stream.Push):
            addresses = [a for w in event.walks for a in w.at(np.arange(w.length)).tolist()]
            found.append(("push", event.channel.index, event.token, addresses))
        elif isinstance(event, stream.Wait):
            found.append(("wait", event.channel.index))
        elif isinstance(event, stream.Write):
            found.append(("write", *event))
    return found
