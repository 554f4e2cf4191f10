"""Safe reuse waits for the task that has a descriptor and for no later one, or else it warns."""

import pytest

from tests.oracle.sampling import assert_reached, sample
from tests.support.designs import constant, design, free, loop, outline, start, task, wait
from tests.support.harness import diagnose
from tests.support.pipelines import transfer, whole
from tests.support.rig import load

CHANNELS = [f"%shim, {way}, {k}" for way in ("S2MM", "MM2S") for k in (0, 1)]
CONTROL = 0x1D200
UNFINISHED = {0x78003C: 0, 0x700000: 1, 0x600000: 2, 0x400000: 4}


def send(name, on="%shim, MM2S, 0", **options):
    return task(name, on=on, **options) + start(name) + free(name)


def held(count, **options):
    return "".join(task(f"held{k}", **options) for k in range(count))


def codes(text, **options):
    return [item.code for item in diagnose(text, **options)]


def test_four_sends_in_flight_that_each_need_a_later_receive_do_not_hang():
    def sent(name):
        return transfer(name, "0MM2S0", 0, 0, 256) + start(name) + free(name)

    body = transfer("r", "0S2MM0", 1, 0, 256, token=True)
    body += "".join(transfer(f"held{k}", "0S2MM1", 1, 0, 4) for k in range(11))
    body += "".join(map(sent, "abcd"))
    body += "".join(start("r") + wait("r") + sent(f"t{k}") for k in range(8))
    text = whole("", body)
    assert codes(text) == []
    model = load(text, schedule="lazy")
    model.loopback("0,0,MM2S0", "0,0,S2MM0")
    assert model.run().channels["0,0,S2MM0"].tasks == 8


def test_the_poll_moves_before_the_last_push_if_nothing_else_starts_in_between():
    found = constant(held(12) + "".join(send(f"t{k}") for k in range(5)))
    poll = next(k for k, op in enumerate(found) if op[0] == 4)
    assert found[poll][5] == 0x600000
    assert [op[4] for op in found[poll:] if op[0] == 0] == [15, 12]
    assert not any(op[0] == 0x80 for op in found), outline(found)


ON_MEMTILE = {"buffer": "%l2 : memref<8192xi32>", "on": "%mem, MM2S, 0"}
ROUND = "".join(send(f"t{k}", on) for k, on in enumerate(CHANNELS))


@pytest.mark.parametrize(
    ("body", "warnings"),
    [
        (loop(ROUND), 1),
        (held(12) + loop(send("a")), 1),
        (held(13) + loop(send("a")), 0),
        (held(11) + loop(send("a")), 0),
        (loop(send("a") + send("b", CHANNELS[0])), 0),
        (
            held(20, **ON_MEMTILE)
            + "".join(send(f"t{k}", **ON_MEMTILE) + send(f"u{k}") for k in range(5)),
            1,
        ),
    ],
    ids=["four channels", "four ids", "three ids", "five ids", "enough ids", "no token route"],
)
def test_a_poll_that_cannot_be_exact_gets_a_warning(body, warnings):
    assert codes(design(body)).count("late-poll") == warnings
    assert "late-poll" not in codes(design(body), safe_reuse=False)
    assert "late-poll" not in codes(design(body), backend="firmware")


def random_sequence(rng):
    """Gives the text, and for each push how many tasks of each channel its waits have proven."""
    text, awaited = held(rng.randrange(13)), []
    channels = rng.sample(range(4), rng.randint(1, 4))
    pushed, proven, tokens = [0] * 4, [0] * 4, [[] for _ in range(4)]
    rates = [rng.choice([0, 0.3, 1]) for _ in range(4)]

    def take(k):
        proven[k] = tokens[k].pop(0)
        way, index = divmod(k, 2)
        fields = {"column": 0, "row": 0, "direction": way, "channel": index}
        fields |= {"column_num": 1, "row_num": 1}
        return f"aiex.npu.sync {{{', '.join(f'{a} = {b} : i32' for a, b in fields.items())}}}\n"

    for n in range(40):
        k = rng.choice(channels)
        if tokens[k] and rng.random() < 0.2:
            text += take(k)
        has_token = rng.random() < rates[k]
        text += send(f"t{n}", CHANNELS[k], issue_token=has_token)
        awaited.append(list(proven))
        pushed[k] += 1
        if has_token:
            tokens[k].append(pushed[k])
    for k in channels:
        while tokens[k]:
            text += take(k)
    return text, awaited


def check(rng, seen):
    text, awaited = random_sequence(rng)
    pushed, finished, needed = [0] * 4, [0] * 4, [0] * 4
    tokens, users = [[] for _ in range(4)], {}
    found, plain = constant(text), constant(text, safe_reuse=False)
    for op in found:
        k = (op[2] - CONTROL) // 8 if op[0] == 0 else (op[2] - CONTROL - 0x20) // 4
        if op[0] == 1 and (user := users.get(op[2] % 0x1000 // 32)):
            k, number = user
            assert finished[k] >= number
            needed[k] = max(needed[k], number)
        elif op[0] == 4:
            finished[k] = max(finished[k], pushed[k] - UNFINISHED[op[5]])
        elif op[0] == 0x80:
            k = 2 * (op[2] & 1) + (op[3] >> 24)
            finished[k] = max(finished[k], tokens[k].pop(0))
        elif op[0] == 0:
            needed[k] = max(needed[k], pushed[k] - 4)
            by_waits = awaited[sum(pushed)]
            assert all(finished[j] >= by_waits[j] for j in range(4))
            assert all(finished[j] <= max(needed[j], by_waits[j]) for j in range(4) if j != k)
            pushed[k] += 1
            users[op[4] & 15] = k, pushed[k]
            if op[4] >> 31:
                tokens[k].append(pushed[k])
    assert not any(tokens)
    waits, plain_waits = (sum(op[0] == 0x80 for op in each) for each in (found, plain))
    seen["asks for a token"] += waits > plain_waits


def test_random_sequences_wait_for_what_they_must_and_for_no_more():
    assert_reached(sample(check, 40), ["asks for a token"])
