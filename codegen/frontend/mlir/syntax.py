"""The custom syntax of each op that we read, older spellings included.

Most ops are given by a format. In one, `%key` is an SSA value or an integer, `#key` an integer,
`@key` a symbol, `'key` a keyword, `&key` a type, `~key` an attribute value, `^key` a label,
`?key` an integer or a question mark, `*key` a list of values and integers up to the next
bracket, `=key` the same in square brackets, `attrs` an attribute dictionary if
there is one, `region` a region, `types` a list of types to pass over, and `signature` the
same or a function type. `{ ... }` is read only
if its first element is there. Anything else stands for itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from codegen.diag.codes import Code
from codegen.frontend.mlir import attributes as at
from codegen.frontend.mlir.attributes import Type
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scanner import SUFFIX, Scanner, to_int, token

Reader = Callable[[Scanner, Op], None]
Argument = tuple[str, Type]

_LABEL = token(rf"\^{SUFFIX}")
_FLAT_LIST = token(r"\[[^\[\]<]{0,400}+\]")
_BD_CLAUSE = token(r"(offset|len|sizes|strides)\s*+=\s*+(\d{1,40}+(?![\w.]))?")


def location(s: Scanner) -> bool:
    """Passes over a `loc(...)`, if one follows."""
    if not s.accept_word("loc"):
        return False
    if not s.sees("("):
        raise s.unexpected("'('")
    s.skip_brackets()
    return True


def arguments(s: Scanner) -> list[Argument]:
    def argument(s: Scanner) -> Argument:
        name = at.ref(s)
        s.expect(":")
        kind = at.type_(s)
        at.dictionary(s)
        location(s)
        return name, kind

    return s.enclosed("()", argument)


def attrs(s: Scanner, op: Op) -> None:
    if s.sees("{"):
        start, given = s.pos, at.dictionary(s)
        if not op.fields.keys().isdisjoint(given) or any(key.startswith("$") for key in given):
            key = next(key for key in given if key in op.fields or key.startswith("$"))
            raise s.error(f"'{key}' cannot be an attribute here", start)
        op.fields.update(given)


def _region(s: Scanner, op: Op) -> None:
    op.fields.setdefault("$regions", []).append(s.region())


def _types(s: Scanner, op: Op) -> None:
    if not s.sees(")"):
        s.separated(at.type_)


def _any_signature(s: Scanner, op: Op) -> None:
    s.enclosed("()", at.type_) if s.sees("(") else _types(s, op)
    if s.accept("->"):
        at.types(s)


def _operands(s: Scanner) -> list[at.Ref | int]:
    return [] if s.sees((")", "]")) else s.separated(at.operand)


def _typed_operand(s: Scanner) -> at.Ref | int:
    """An SSA value may state its type, which its definition gives as well."""
    item = at.operand(s)
    if type(item) is at.Ref and s.accept(":"):
        at.type_(s)
    return item


def _list(s: Scanner) -> list[at.Ref | int]:
    return s.remembered(_FLAT_LIST, lambda s: s.enclosed("[]", _typed_operand))


_FIELDS: dict[str, Callable[[Scanner], Any]] = {
    "%": at.operand,
    "#": Scanner.integer,
    "?": at.maybe_integer,
    "@": at.symbol,
    "'": at.keyword,
    "&": at.type_,
    "~": at.attribute,
    "^": lambda s: s.take(_LABEL, "a label such as ^bb1")[1:],
    "*": _operands,
    "=": _list,
}
_PARTS: dict[str, Reader] = {
    "attrs": attrs,
    "region": _region,
    "types": _types,
    "signature": _any_signature,
}


def _steps(words: Iterator[str]) -> list[Reader]:
    steps: list[Reader] = []
    for word in words:
        if word == "}":
            break
        steps.append(_optional(next(words), words) if word == "{" else _step(word))
    return steps


def _step(word: str) -> Reader:
    if word in _PARTS:
        return _PARTS[word]
    if len(word) > 1 and word[0] in _FIELDS:
        key, read = word[1:], _FIELDS[word[0]]

        def field(s: Scanner, op: Op) -> None:
            op.fields[key] = read(s)

        return field
    expect = Scanner.expect_word if word[0].isalpha() else Scanner.expect
    return lambda s, op: expect(s, word)


def _optional(first: str, words: Iterator[str]) -> Reader:
    steps = _steps(words)
    present: Callable[[Scanner, str], bool]
    present = Scanner.accept_word if first[0].isalpha() else Scanner.accept
    if len(first) > 1 and first[0] in "@%":
        steps, present, first = [_step(first), *steps], Scanner.sees, first[0]

    def optional(s: Scanner, op: Op) -> None:
        if present(s, first):
            for step in steps:
                step(s, op)

    return optional


@cache
def form(text: str) -> Reader:
    steps = _steps(iter(text.split()))

    def read(s: Scanner, op: Op) -> None:
        for step in steps:
            step(s, op)

    return read


def _callable(s: Scanner, op: Op) -> None:
    """Reads a sequence, a chain or a function."""
    form("{ private } { public } { @sym_name }")(s, op)
    op.fields["$args"] = arguments(s) if s.sees("(") else []
    form("{ attributes attrs } region")(s, op)


def _by_value(text: str) -> Reader:
    """Reads a buffer, a lock or a use of one. A branch of mlir-aie names these by symbols."""

    def read(s: Scanner, op: Op) -> None:
        if s.sees(("@", "(@")):
            message = f"{op.name} with a symbol in place of an SSA value is not supported"
            raise op.error(Code.UNSUPPORTED_OP, message, "write buffers and locks as %name = ...")
        form(text)(s, op)

    return read


def _dma_bd(s: Scanner, op: Op) -> None:
    fields = op.fields
    s.expect("(")
    fields["buffer"] = at.ref(s)
    s.expect(":")
    fields["$type"] = at.type_(s)
    while found := s.match(_BD_CLAUSE):
        _, key, literal = found.groups()
        if key in fields:
            raise s.error(f"'{key}' is given twice", found.start())
        if key[0] != "s":
            fields[key] = to_int(literal) if literal else _typed_operand(s)
        elif literal:
            raise s.error("expected '['", found.start(3))
        else:
            fields[key] = _list(s)
    if not s.accept(")"):
        if s.accept_word("pad"):
            fields["pad_dimensions"] = at.attribute(s)
        elif "offset" not in fields:
            _older_bd_clauses(s, op)
        s.expect(")")
    if s.sees(("b", "{")):
        form("{ bd_id_val %bd_id_val : types } attrs { bd_id_val %bd_id_val : types }")(s, op)


def _older_bd_clauses(s: Scanner, op: Op) -> None:
    numbers, lists = ["offset", "len"], ["dimensions", "pad_dimensions"]
    while s.accept(","):
        if s.accept_word("pad_value"):
            form("= #pad_value")(s, op)
        elif s.sees("[") and lists:
            op.fields[lists.pop(0)] = at.attribute(s)
        elif numbers:
            op.fields[numbers.pop(0)] = s.integer()
        else:
            raise s.unexpected("')'")


def _allocation(s: Scanner, op: Op) -> None:
    form("@sym_name (")(s, op)
    if s.sees("%"):
        form("%tile , 'channel_dir , #channel_index")(s, op)
    else:
        form("'channel_dir , #channel_index , #col")(s, op)
    form("{ , ~packet } ) attrs")(s, op)


def _objectfifo(s: Scanner, op: Op) -> None:
    def end(s: Scanner) -> at.Ref:
        tile = at.ref(s)
        if s.accept_word("dimensionsToStream") or s.accept_word("dimensionsFromStream"):
            at.attribute(s)
        return tile

    form("@sym_name (")(s, op)
    op.fields["producer"] = end(s)
    s.expect(",")
    op.fields["consumers"] = s.enclosed("{}", end)
    form(", ~$depth ) attrs : types { -> types } { = ~$initial }")(s, op)


def _dma(s: Scanner, op: Op) -> None:
    form("( 'channel_dir , ~channel_index ) attrs")(s, op)
    op.fields["$regions"] = s.enclosed("[]", Scanner.region)


def _memcpy(s: Scanner, op: Op) -> None:
    s.expect("(")
    if not s.sees("%"):
        form("#$x , #$y ,")(s, op)
    form("%memref =offsets =sizes =strides { , packet = ~packet } ) attrs : &$type")(s, op)


def _global(s: Scanner, op: Op) -> None:
    if s.sees('"'):
        at.keyword(s)
    form("{ constant } @sym_name : &type { = ~initial_value } attrs")(s, op)


def _constant(s: Scanner, op: Op) -> None:
    attrs(s, op)
    value = op.fields["value"] = at.attribute(s, typed=False)
    default = "i1" if type(value) is bool else "i64"
    op.fields["$result"] = at.type_(s) if s.accept(":") else default


def arith(s: Scanner, op: Op) -> None:
    if op.name == "arith.cmpi":
        form("'predicate ,")(s, op)
    op.fields["$operands"] = s.separated(at.ref)
    if s.accept_word("overflow"):
        s.enclosed("<>", Scanner.word)
    form("{ exact } { nneg } attrs : &$type { , &$other } { to &$result }")(s, op)


def _carried(s: Scanner) -> tuple[at.Ref, at.Ref]:
    name = at.ref(s)
    s.expect("=")
    return name, at.ref(s)


def signature(s: Scanner, op: Op) -> list[Type]:
    s.expect(":")
    given = s.enclosed("()", at.type_)
    s.expect("->")
    op.fields["$results"] = at.types(s)
    return given


def _while(s: Scanner, op: Op) -> None:
    pairs = s.enclosed("()", _carried) if s.sees("(") else []
    kinds = signature(s, op)
    op.fields["$args"] = [(name, kind) for (name, _), kind in zip(pairs, kinds, strict=False)]
    op.fields["$operands"] = [init for _, init in pairs]
    form("region do region { attributes } attrs")(s, op)


def _condition(s: Scanner, op: Op) -> None:
    form("( %condition )")(s, op)
    operands_and_types(s, op)


def _for(s: Scanner, op: Op) -> None:
    op.fields["unsignedCmp"] = s.accept_word("unsigned")
    counter = at.ref(s)
    form("= %lower to %upper step %step")(s, op)
    pairs = s.enclosed("()", _carried) if s.accept_word("iter_args") else []
    kinds = op.fields["$results"] = at.types(s) if s.accept("->") else []
    if len(kinds) != len(pairs):
        raise s.error(f"the loop carries {len(pairs)} values, but gives {len(kinds)} types")
    op.fields["inits"] = [init for _, init in pairs]
    op.fields["$args"] = [
        (counter, at.type_(s) if s.accept(":") else "index"),
        *((name, kind) for (name, _), kind in zip(pairs, kinds, strict=True)),
    ]
    form("region attrs")(s, op)


def with_results(before: str, after: str) -> Reader:
    def read(s: Scanner, op: Op) -> None:
        form(before)(s, op)
        op.fields["$results"] = at.types(s) if s.accept("->") else []
        form(after)(s, op)

    return read


def operands_and_types(s: Scanner, op: Op) -> None:
    attrs(s, op)
    op.fields["$operands"] = s.separated(at.ref) if s.sees("%") else []
    form("{ : types }")(s, op)


_CHANNEL = "%tile , 'direction , #channel"
_REPEAT = "{ repeat %repeat : types }"
_REGISTER = "{ ( %address , %value { , %mask } ) } attrs { : types }"
_PARTITION = "( #column , #row ) { partition [ #partition_begin , #partition_end ) }"
_PORT = "< %tile , 'bundle : #channel > attrs"
_TILE_BODY = "( %tile ) region attrs"
_CHAIN_CALL = "@symbol ( *args ) : ( types )"
_VIEW = "attrs : types to &$result"

_FORMATS = {
    "module": "{ @sym_name } { attributes attrs } region",
    "aie.device": "( 'device ) { @sym_name } region attrs",
    "aie.tile": "( #col , #row ) attrs",
    "aie.logical_tile": "< 'tile_type > ( ?col , ?row ) attrs",
    "aie.external_buffer": "attrs : &$result",
    "aie.route_endpoint": "@sym_name ( %tile ) 'bundle attrs",
    "aie.route": "from ~sources to ~destinations attrs",
    **dict.fromkeys(("aie.core", "aie.mem", "aie.memtile_dma", "aie.shim_dma"), _TILE_BODY),
    "aie.flow": "( %source , 'source_bundle : #source_channel ,"
    " %dest , 'dest_bundle : #dest_channel ) attrs",
    "aie.packet_flow": "( #ID ) region attrs",
    "aie.packet_source": _PORT,
    "aie.packet_dest": _PORT,
    "aie.dma_start": "( 'channel_dir , ~channel_index , ^dest , ^chain"
    " { , repeat_count = #repeat_count } ) attrs",
    "aie.objectfifo.register_external_buffers": "@objFifo_name ( %tile , region ) : ( types )",
    "aie.objectfifo_rearm_binding": "@sym_name channels ( *tiles { : types } )"
    " locks ( *locks { : types } ) attrs",
    "aie.dma_bd_packet": "( #packet_type , #packet_id ) attrs",
    "aie.next_bd": "^dest attrs",
    "aie.end": "attrs",
    "aiex.dma_configure_task": f"( {_CHANNEL} {{ , ~packet }} ) {_REPEAT}"
    " { bd_id %bd_id_val : types } region attrs",
    "aiex.dma_configure_task_for": f"@alloc {_REPEAT} region attrs",
    "aiex.dma_start_task": f"( %task ) {_REPEAT} attrs",
    "aiex.dma_await_task": "( %task ) attrs",
    "aiex.dma_free_task": "( %task ) attrs",
    "aiex.dma_start_bd_chain": f"{_CHAIN_CALL} on ( {_CHANNEL} ) attrs",
    "aiex.dma_start_bd_chain_for": f"{_CHAIN_CALL} for @alloc attrs",
    "aiex.dma_bd_pool_pop": f"{_PARTITION} attrs : types",
    "aiex.dma_bd_pool_push": f"{_PARTITION} bd_id %bd_id attrs : types",
    "aiex.dma_channel_reset": f"( {_CHANNEL} ) attrs",
    "aiex.dma_channel_reset_for": "( @objfifo ) attrs",
    "aiex.core_reset": "( %tile ) attrs",
    "aiex.set_lock": "( %lock , %value ) attrs { : types }",
    "aiex.configure": "@symbol region attrs",
    "aiex.run": "@runtime_sequence_symbol ( *args ) attrs { : ( types ) } attrs",
    "aiex.npu.dma_wait": "attrs",
    "aiex.npu.push_queue": "( #column , #row , 'direction : #channel )"
    " { bd_id %bd_id repeat %repeat_count } attrs { : types }",
    "aiex.npu.writebd": "attrs",
    "aiex.npu.write32": _REGISTER,
    "aiex.npu.maskwrite32": _REGISTER,
    "aiex.npu.maskpoll": _REGISTER,
    "aiex.npu.blockwrite": "( %data ) attrs : types",
    "aiex.npu.blockwrite_values": "( %address : types ) values *values attrs : types attrs",
    "aiex.npu.sync": "{ ( %column , %row , %direction , %channel , %column_num , %row_num ) }"
    " attrs { : types }",
    "aiex.npu.address_patch": "{ ( %arg_plus : types ) } { buffer %buffer : types }"
    " { addr %addr_val : types } { buffer %buffer : types } attrs",
    "aiex.npu.rtp_write": "( @buffer , #index , %value ) attrs { : types }",
    "aiex.npu.preempt": "attrs",
    "aiex.npu.load_pdi": "attrs",
    "aiex.npu.create_scratchpad": "attrs",
    "aiex.npu.update_from_scratchpad": "{ < 'func > } attrs",
    "aiex.npu.assert_bd_field": "( %value ) attrs : types",
    "aiex.npu.assert_bd_divisible": "( %value ) attrs : types",
    "aiex.scratchpad_parameter": "@sym_name : &type attrs",
    "aiex.sync_scratchpad_parameters_from_host": "attrs",
    "cf.assert": "%condition , ~msg attrs",
    "emitc.cast": "%source attrs : &$type to &$result",
    "ctl.barrier": "@sym_name attrs",
    "ctl.controller_id": "attrs { : &$result }",
    "ctl.layer_boundary": "attrs",
    "ctl.arrive": "@barrier attrs",
    "ctl.wait": "@barrier parity %parity attrs { : signature }",
    "ctl.try_wait": "@barrier parity %parity ticks %ticks attrs { : signature }",
    "ctl.try_await": "( %task ) ticks %ticks attrs { : signature }",
    "ctl.vote": "'kind %value attrs { : signature }",
    "ctl.broadcast": "%value { from %from } attrs { : &$result }",
    "memref.get_global": "@name : &$result attrs",
    "memref.cast": f"%source {_VIEW}",
    "memref.subview": f"%source =offsets =sizes =strides {_VIEW}",
    "memref.reinterpret_cast": "%source to offset : =offsets , sizes : =sizes ,"
    f" strides : =strides {_VIEW}",
    "memref.view": f"%source [ %byte_shift ] =sizes {_VIEW}",
    "memref.assume_alignment": "%source , #alignment attrs : &$result",
    "return": "",
    "func.return": "",
}

BINARY_ARITH = (
    *("addi", "subi", "muli", "divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi"),
    *("ceildivui", "andi", "ori", "xori", "shli", "shrsi", "shrui", "minsi", "minui", "maxsi"),
    "maxui",
)
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
CASTS = ("extsi", "extui", "trunci", "index_cast", "index_castui", "bitcast")
EXTENDED_ARITH = ("addui_extended", "mulsi_extended", "mului_extended")
ARITH = tuple(f"arith.{op}" for op in (*BINARY_ARITH, *CASTS, *EXTENDED_ARITH, "cmpi", "select"))

READERS: dict[str, Reader] = {
    **{name: form(text) for name, text in _FORMATS.items()},
    **dict.fromkeys(ARITH, arith),
    "aie.runtime_sequence": _callable,
    "aie.bd_chain": _callable,
    "func.func": _callable,
    "aie.buffer": _by_value("( %tile ) attrs : &$result { = ~initial_value }"),
    "aie.lock": _by_value("( %tile { , #lockID } ) attrs"),
    "aie.use_lock": _by_value("( %lock , 'action { , %value } { , 'blocking } ) attrs"),
    "aie.dma_bd": _dma_bd,
    "aie.dma": _dma,
    "aie.shim_dma_allocation": _allocation,
    "aie.objectfifo": _objectfifo,
    "aiex.npu.dma_memcpy_nd": _memcpy,
    "memref.global": _global,
    "arith.constant": _constant,
    "scf.for": _for,
    "scf.while": _while,
    "scf.condition": _condition,
    "scf.if": with_results("%condition", "region { else region } attrs"),
    "scf.execute_region": with_results("", "{ no_inline } region attrs"),
    "scf.yield": operands_and_types,
}
