"""The pools, channels and refusals that fifos lower to."""

import pytest

import codegen
from codegen.diag import Report
from codegen.driver.inputs import read_file
from codegen.passes.design.lower_fifos import lower_fifos
from tests.support.fifo_text import (
    NEWER,
    TILES,
    acquire,
    configuration_of,
    core,
    design,
    fifo,
    from_stream,
    initial,
    kind,
    link,
    pads,
    to_stream,
)
from tests.support.harness import saved
from tests.support.rig import failure

NAMES = {place: name for name, place in TILES.items()}
ROWS = (2, 4), (4, 1)
SHARED = "transport = #aie.transport<shared_mem>"


def name_of(owner):
    return NAMES[owner.tile.column, owner.tile.row]


@pytest.fixture
def read(tmp_path):
    return lambda *parts: (
        read_file(saved(design(*parts), tmp_path), Report()).images[0].declarations
    )


@pytest.fixture
def lower(read):
    def lower(*parts):
        declarations = read(*parts)
        lower_fifos(declarations)
        return declarations

    return lower


def counts(declarations):
    return {name_of(pool.owner): len(pool.buffers) for pool in declarations.pools}


def channels(declarations):
    found = declarations.fifo_channels.items()
    return {(name, name_of(channel)): channel.index for channel, (name,) in found}


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (fifo("f", "a", "a", depth=3), {"a": 3}),
        (fifo("f", "a", "north", depth=3), {"a": 3}),
        (fifo("f", "north", "a", depth=3), {"north": 3}),
        (fifo("f", "a", "east", depth=3), {"a": 3}),
        (fifo("f", "east", "a", depth=3), {"a": 3}),
        (fifo("f", "a", "north", depth=[2, 5]), {"a": 2}),
        (fifo("f", "a", "north", 8, [2, 5], NEWER), {"a": 5}),
        (fifo("f", "a", "north") + "aie.objectfifo.allocate @f(%north)\n", {"north": 2}),
        (fifo("f", "a", "north", attributes="via_shared_mem = 1 : i32"), {"north": 2}),
        (fifo("f", "north", "east"), {"north": 2, "east": 2}),
        (fifo("f", "mem", "a"), {"mem": 2, "a": 2}),
        (fifo("f", "a", "north;east"), {"a": 2, "north": 2, "east": 2}),
        (fifo("f", "a", from_stream("north", *ROWS)), {"a": 2, "north": 2}),
        (fifo("f", "a", "north", attributes="via_DMA = true"), {"a": 2, "north": 2}),
        (fifo("f", "a", "north", 8, 2, "transport = #aie.transport<dma>"), {"a": 2, "north": 2}),
        (fifo("f", "a", "north", attributes="repeat_count = 1 : i32"), {"a": 2, "north": 2}),
    ],
)
def test_neighbours_share_one_pool_unless_something_needs_dma(lower, parts, expected):
    declarations = lower(parts)
    assert counts(declarations) == expected
    assert len(declarations.flows) == (len(expected) > 1)


@pytest.mark.parametrize(
    ("consumer", "depth", "largest", "expected"),
    [
        ("a", 8, 1, 2),
        ("a", 2, 3, 4),
        ("a", 1, 1, 1),
        ("a", 1, 2, 3),
        ("a", 5, None, 5),
        ("a", [0, 6], 1, 6),
        (from_stream("a", *ROWS), [0, 6], 1, 2),
    ],
)
def test_a_cores_buffers_follow_from_its_acquires(lower, consumer, depth, largest, expected):
    body = acquire("x", "f", "Consume", largest) + acquire("y", "f", "Consume") if largest else ""
    assert counts(lower(fifo("f", "shim", consumer, 8, depth), core("a", body))) == {"a": expected}


def test_the_newer_spelling_keeps_a_lists_entry_beside_dimensions(lower):
    body = "%x = aie.objectfifo.acquire @f(Consume, 1) : memref<8xi32>\n"
    declarations = lower(fifo("f", "shim", from_stream("a", *ROWS), 8, [2, 6]), core("a", body))
    assert counts(declarations) == {"a": 6}


def test_a_producer_with_initial_values_keeps_its_depth_and_starts_full(lower):
    table = fifo("f", "a", "b", 8, 3, "repeat_count = 2 : i32", initial(1, 2, 3))
    declarations = lower(table, core("a", acquire("x", "f", "Produce")))
    assert counts(declarations) == {"a": 3, "b": 3}
    assert [(lock.name, lock.initial) for lock in declarations.locks] == [
        ("@f_prod_lock_0", 0),
        ("@f_cons_lock_0", 6),
        ("@f_cons_prod_lock_0", 3),
        ("@f_cons_cons_lock_0", 0),
    ]


@pytest.mark.parametrize(
    ("output", "owner"),
    [
        (fifo("out", "mem", "shim", 4, 3), "in"),
        (fifo("out", "mem", "shim", 8, 3), "in"),
        (fifo("out", "mem", "shim", 16, 3), "out"),
        (fifo("out", to_stream("mem", (8, 1)), "shim", 16, 3, pads((4, 4))), "in"),
        (fifo("out", "mem", "shim", 8, 3, more=initial(1, 2, 3)), "out"),
    ],
)
def test_a_link_has_the_buffers_of_its_owner(lower, output, owner):
    (pool,) = lower(fifo("in", "shim", "mem", 8, 5), output, link("in", "out")).pools
    assert (pool.fifo.name, len(pool.buffers)) == (owner, {"in": 5, "out": 3}[owner])


@pytest.mark.parametrize(("more", "ends"), [("", {"mem": 2}), (f", {NEWER}", {"mem": 2, "a": 5})])
def test_iter_count_bounds_a_cores_chain_only_in_the_newer_spelling(lower, more, ends):
    attributes = f"iter_count = 3 : i32, repeat_count = 2 : i32{more}"
    programs = lower(fifo("f", "mem", "a", attributes=attributes)).programs
    chains = {name_of(program.owner): program.chains()[0] for program in programs}
    assert {name: c.repeat for name, c in chains.items() if c.bds[-1].next is None} == ends


@pytest.mark.parametrize(("more", "length"), [("", 16), (f", {NEWER}", 12)])
def test_the_newer_spelling_computes_the_padded_length(lower, more, length):
    padded = fifo("f", to_stream("mem", (8, 1)), "shim", 16, 1, pads((2, 2)) + more)
    (program,) = lower(padded).programs
    assert program.chains()[0].first.transfer.length == length


def test_pins_choose_first_and_a_stream_end_uses_up_a_channel(lower):
    found = lower(
        fifo("p", "mem", "a", attributes="aie_stream = 1 : i32, aie_stream_port = 0 : i32"),
        fifo("q", "mem", "a"),
        fifo("r", "mem", "b", attributes="prod_dma_channel = 0, cons_dma_channels = array<i32: 1>"),
    )
    assert channels(found) == {
        ("r", "mem"): 0, ("p", "mem"): 1, ("q", "mem"): 2, ("q", "a"): 1, ("r", "b"): 1,
    }  # fmt: skip


def test_buffers_spill_to_the_emptier_memtile_and_their_end_chooses_first(lower):
    parts = fifo("small", "mem1", "shim"), fifo("large", "mem1", "shim", 50_000, 3)
    found = lower(*parts, "%used = aie.buffer(%mem) : memref<8xi32>\n")
    assert [buffer.owner.tile.column for buffer in found.pools[1].buffers] == [1, 1, 2]
    assert (channels(found)["large", "mem1"], channels(found)["small", "mem1"]) == (0, 1)


def test_the_generic_form_reads_as_the_custom_one(read):
    ends = to_stream("mem", *ROWS), f"a;{from_stream('b', (8, 1))}"
    custom = fifo("f", *ends, 8, [1, 2, 3], "repeat_count = 2 : i32", f"-> {kind(4)} {initial(7)}")
    custom += fifo("g", "a", "north") + "aie.objectfifo.allocate @g(%north)\n"
    custom += link("f", "g g", split=(0, 4))
    generic = f"""
        "aie.objectfifo"(%mem, %a, %b) <{{sym_name = "f", elemNumber = [1 : i32, 2 : i32, 3 : i32],
          elemType = {kind(8)}, consumerElemType = {kind(4)}, repeat_count = 2 : i32,
          initValues = [dense<7> : memref<8xi32>], via_DMA = false, plio = false,
          dimensionsToStream =
            #aie<bd_dim_layout_array[<size = 2, stride = 4>, <size = 4, stride = 1>]>,
          dimensionsFromStreamPerConsumer =
            #aie<bd_dim_layout_array_array[[], [<size = 8, stride = 1>]]>
        }}> : (index, index, index) -> ()
        {fifo("g", "a", "north")}
        "aie.objectfifo.allocate"(%north) <{{objFifo_name = @g}}> : (index) -> ()
        "aie.objectfifo.link"() <{{fifoIns = [@f], fifoOuts = [@g, @g], src_offsets = [],
          dst_offsets = [0, 4]}}> : () -> ()\n"""

    def summary(declarations):
        f, g = (outline.read() for outline in declarations.fifos)
        ends = [end._replace(owner=end.owner.name) for end in f.ends]
        rest = f._replace(loc=None, producer=None, consumers=None, initial=f.initial[0]())
        return ends, rest, g.pool_owner.name, declarations.links[0]()._replace(loc=None)

    assert summary(read(generic)) == summary(read(custom))
    assert summary(read(generic))[0][2].dimensions == ((8, 1),)


IN, OUT = fifo("in", "shim", "mem", 16), fifo("out", "mem", "shim", 16)
SPLIT = IN + fifo("p", "mem", "a") + fifo("q", "mem", "b")
JOINED = fifo("p", "a", "mem") + fifo("q", "b", "mem")
THREE_IN = "".join(fifo(f"f{k}", "mem", "a") for k in range(3))
FAULTS = [
    ("not-modelled", fifo("f", "shim", "a", attributes="plio = true"), "programmable logic"),
    ("not-modelled", fifo("f", "a", "a", attributes="via_DMA = true"), "to itself"),
    ("not-modelled", fifo("f", "mem", "mem1"), "neighbouring memtiles"),
    ("not-modelled", "aie.objectfifo.register_process @f(Produce, %a)\n", "register_process"),
    ("not-modelled", "aie.objectfifo.pool @p(%a) {depth = 2} : memref<8xi32> { }\n", "fifo.pool"),
    ("not-modelled", "aie.route_endpoint @r(%a) DMA\n", "aie.route_endpoint"),
    (
        "not-modelled",
        fifo("f", "a", "b", attributes="release_strategy = #aie.release_strategy<push_queue>"),
        "release_strategy",
    ),
    (
        "not-modelled",
        JOINED + fifo("out", "mem", "shim", 16, 2, "repeat_count = 2") + link("p q", "out", (0, 8)),
        "repeats the output of a join",
    ),
    (
        "not-modelled",
        fifo("in", "shim", "a") + fifo("out", "a", "shim", depth=3) + link("in", "out"),
        "unequal depths",
    ),
    ("not-modelled", IN + OUT + link("in", "out") + "aie.objectfifo.allocate @in(%a)\n", "linked"),
    (
        "out-of-bounds",
        IN + fifo("w", to_stream("mem", (4, 16), (32, 1)), "a", 32) + link("in", "w"),
        "window",
    ),
    ("bad-attribute", fifo("f", "a", "b", attributes=SHARED), "needs DMA"),
    ("bad-attribute", fifo("f", "a", "b", attributes="repeat_cuont = 2"), "repeat_count"),
    ("bad-attribute", fifo("f", "a", "b", depth=[1, 2, 3]), "3 depths"),
    ("bad-attribute", fifo("f", "a", "b", more=initial(1)), "1 initial values for 2"),
    ("bad-attribute", fifo("f", "shim", "a", more=initial(1, 2)), "has no buffers"),
    ("bad-attribute", fifo("f", "a", "b", attributes="iter_count = 2"), "memtile"),
    ("bad-attribute", SPLIT + link("in", "p q"), "an offset for each"),
    ("bad-attribute", SPLIT + link("in", "p") + link("in", "q"), "linked twice"),
    ("offset-range", SPLIT + link("in", "p q", split=(0, 16)), "must rise"),
    ("type-mismatch", SPLIT + link("in", "p q", in_time=True), "one size"),
    ("type-mismatch", fifo("f", "a", "b", more=f"-> {kind(3)}"), "does not divide"),
    ("undefined-name", IN + link("in", "nowhere"), "@nowhere"),
    ("bad-tile", IN + fifo("out", "mem1", "shim") + link("in", "out"), "does not end on"),
    ("bad-tile", fifo("f", "a", "north") + "aie.objectfifo.allocate @f(%east)\n", "cannot reach"),
    ("bad-attribute", fifo("f", "a", "b") + "aie.objectfifo.allocate @f(%a)\n", "needs DMA"),
    ("bad-attribute", fifo("f", "a", "b") + "aie.objectfifo.allocate @f(%b)\n", "needs DMA"),
    ("size-range", fifo("f", to_stream("shim", *ROWS), "a"), "at a shim"),
    ("size-range", fifo("f", to_stream("a", *[(1, 1)] * 4), "b"), "up to 3"),
    ("bad-padding", fifo("f", to_stream("mem", *ROWS), "a", 8, 2, pads((0, 0))), "pads 1"),
    ("repeat-range", fifo("f", "mem", "a", attributes="iter_count = 257"), "1..256"),
    ("field-range", fifo("f", "a", "b", depth=0), "1 or more"),
    ("field-range", fifo("f", "a", "north", depth=10**12), "up to 63"),
    ("field-range", fifo("f", "mem", "a", 8, 8, "repeat_count = 8"), "up to 63"),
    (
        "too-large",
        "".join(
            fifo(name, "a", "north", 1, 4000, "disable_synchronization = true") for name in "fg"
        ),
        "more than 4096 buffers",
    ),
    ("pool-exhausted", fifo("f", "a", "b", depth=17), "ids 0 to 15"),
    ("pool-exhausted", fifo("f", "mem", "shim", 8, 5, "repeat_count = 5"), "ids 0 to 23"),
    ("bad-lock", "".join(fifo(f"f{k}", "a", "north") for k in range(9)), "needs 18 of 16"),
    ("bad-channel", THREE_IN, "@f2 needs one"),
    ("bad-buffer", fifo("f", "a", "north", 8192) + core("a", ""), "needs 66560"),
    ("bad-buffer", fifo("f", "mem", "shim", 100_000, 3), "beside it are full"),
    ("bad-buffer", fifo("f", "a", "b", "?"), "fixed"),
]


@pytest.mark.parametrize(("code", "parts", "text"), FAULTS, ids=[text for *_, text in FAULTS])
def test_a_fault_is_refused_in_the_fifos_words(tmp_path, code, parts, text):
    found = failure(code, configuration_of, design(parts), tmp_path)
    assert text in f"{found.message} {found.help}"


def test_a_stream_does_not_need_the_faulty_fifos(tmp_path):
    faulty = fifo("f", "a", "b", depth=0) + link("f", "nowhere")
    texts = [design(IN, rest, send={"in": 16}) for rest in ("", faulty)]
    sound, beside_faults = (codegen.build_txn(saved(text, tmp_path)) for text in texts)
    assert sound == beside_faults


@pytest.mark.parametrize(
    ("parts", "text"),
    [
        (fifo("f", to_stream("a", (8, 1)), "b", attributes=pads((1, 1))), "drops"),
        (fifo("f", "east", from_stream("a", *ROWS)), "just to the west"),
        (
            fifo("f", "a", "b", 8, 2, "repeat_count = 2")
            + core("a", acquire("x", "f", "Produce", 2)),
            "takes too few",
        ),
        (IN + OUT + link("in", "out", split=(4,)), "no effect"),
        (
            IN
            + fifo("p", "mem", "a", more=initial(1, 2))
            + OUT
            + link("in", "p out", split=(0, 8)),
            "does not use",
        ),
    ],
)
def test_what_mlir_aie_passes_over_gets_a_warning(tmp_path, parts, text):
    report = Report()
    configuration_of(design(parts), tmp_path, report)
    (warning,) = report.warnings
    assert text in warning.message
