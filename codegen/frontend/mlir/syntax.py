"""How ops are written, older spellings included.

Most ops are given by a format, in which these words stand for fields:

    %key  an SSA value or an integer    #key  an integer    ?key  an integer or a question mark
    @key  a symbol    'key  a keyword    &key  a type    ~key  an attribute value    ^key  a label
    *key  values and integers up to the next bracket    =key  the same in square brackets

`_PARTS` has the words for what many ops share, such as `attrs` and `region`. `{ ... }` is read
only if its first element is there. Anything else stands for itself.

The format also names the operands of the generic form, and the fields that the op may have. An op
of a sequence gives its format above its reader, with `Readers.of`. The end of this file defines
the declarations, and the ops that several readers share.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping
from functools import cache
from typing import Any, NamedTuple, TypeVar

from codegen.diag import Code
from codegen.frontend.mlir import attributes as at
from codegen.frontend.mlir.attributes import Type
from codegen.frontend.mlir.record import Op, keys
from codegen.frontend.mlir.scanner import Scanner, to_int, token

_Reader = TypeVar("_Reader")

Parser = Callable[[Scanner, Op], None]
Argument = tuple[str, Type]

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


def _arguments(s: Scanner, op: Op) -> None:
    op.fields["$args"] = arguments(s) if s.sees("(") else []


def _values(s: Scanner, op: Op) -> None:
    op.fields["$operands"] = s.separated(at.ref) if s.sees("%") else []


def _results(s: Scanner, op: Op) -> None:
    op.fields["$results"] = at.types(s) if s.accept("->") else []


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
    "^": at.label,
    "*": _operands,
    "=": _list,
}
_PARTS: dict[str, Parser] = {
    "attrs": attrs,
    "region": _region,
    "arguments": _arguments,
    "operands": _values,
    "results": _results,
    "types": _types,
    "signature": _any_signature,
}
_STARTS: dict[str, Any] = {"@": "@", "%": "%", "#": tuple("-0123456789")}
"""A field of these kinds may open an optional group, and starts with this text."""


def _steps(words: Iterator[str]) -> list[Parser]:
    steps: list[Parser] = []
    for word in words:
        if word == "}":
            break
        steps.append(_optional(next(words), words) if word == "{" else _step(word))
    return steps


def _step(word: str) -> Parser:
    if word in _PARTS:
        return _PARTS[word]
    if len(word) > 1 and word[0] in _FIELDS:
        key, read = word[1:], _FIELDS[word[0]]

        def field(s: Scanner, op: Op) -> None:
            op.fields[key] = read(s)

        return field
    expect = Scanner.expect_word if word[0].isalpha() else Scanner.expect
    return lambda s, op: expect(s, word)


def _optional(first: str, words: Iterator[str]) -> Parser:
    steps = _steps(words)
    present: Callable[[Scanner, str], bool]
    present = Scanner.accept_word if first[0].isalpha() else Scanner.accept
    if len(first) > 1 and first[0] in _STARTS:
        steps, present, first = [_step(first), *steps], Scanner.sees, _STARTS[first[0]]

    def optional(s: Scanner, op: Op) -> None:
        if present(s, first):
            for step in steps:
                step(s, op)

    return optional


@cache
def form(text: str) -> Parser:
    steps = _steps(iter(text.split()))

    def read(s: Scanner, op: Op) -> None:
        for step in steps:
            step(s, op)

    return read


class Syntax(NamedTuple):
    parse: Parser
    operands: list[str]
    """The generic form's operands go to these fields. `?` marks an optional one and `*` a list."""
    fields: frozenset[str] | None
    """In a sequence, the op may have only these. It is None for a declaration."""


SYNTAX: dict[str, Syntax] = {}


def define(
    names: str,
    written: str | Parser,
    operands: str | None = None,
    attributes: str | None = None,
    table: MutableMapping[str, Syntax] = SYNTAX,
) -> None:
    """Adds ops. `operands` and `attributes` are for what their format does not show."""
    parse, words = (form(written), written.split()) if isinstance(written, str) else (written, [])
    roles = list(_operands_in(words)) if operands is None else operands.split()
    named = [word[1:] for word in words if len(word) > 1 and word[0] in _FIELDS]
    named += [role.rstrip("?*") for role in roles]
    fields = None if attributes is None else keys(" ".join([*named, attributes]))
    table.update(dict.fromkeys(names.split(), Syntax(parse, roles, fields)))


def _operands_in(words: list[str]) -> Iterator[str]:
    depth = 0
    for word in words:
        depth += {"{": 1, "}": -1}.get(word, 0)
        if word == "operands":
            yield "$operands*"
        elif word[0] == "%":
            yield f"{word[1:]}?" if depth else word[1:]
        elif word[0] in "*=" and len(word) > 1:
            yield f"{word[1:]}*"


class Readers(dict[str, _Reader]):
    """The functions that turn ops of a sequence into IR, by the ops' names."""

    def of(
        self, names: str, written: str | Parser, operands: str | None = None, attributes: str = ""
    ) -> Callable[[_Reader], _Reader]:
        """Defines ops, and makes the decorated function their reader."""
        define(names, written, operands, attributes)

        def register(read: _Reader) -> _Reader:
            self.update(dict.fromkeys(names.split(), read))
            return read

        return register


def _by_value(text: str) -> Parser:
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
    def end(*keywords: str) -> tuple[at.Ref, Any]:
        return at.ref(s), at.attribute(s) if any(map(s.accept_word, keywords)) else []

    form("@sym_name (")(s, op)
    op.fields["producer"], op.fields["dimensionsToStream"] = end("dimensionsToStream", "toStream")
    s.expect(",")
    consumers = s.enclosed("{}", lambda s: end("dimensionsFromStream", "fromStream"))
    op.fields["consumers"] = [tile for tile, _ in consumers]
    op.fields["dimensionsFromStreamPerConsumer"] = [order for _, order in consumers]
    form(", ~elemNumber ) attrs : &elemType { -> &consumerElemType } { = ~initValues }")(s, op)


def _link(s: Scanner, op: Op) -> None:
    form("~fifoIns -> ~fifoOuts (")(s, op)
    form(") attrs" if s.sees(")") else "=src_offsets =dst_offsets ) attrs")(s, op)


def _registration(s: Scanner, op: Op) -> None:
    form("attrs @objFifo_name ( %tile ,")(s, op)
    op.fields["buffers"] = s.enclosed("{}", at.ref)
    form(") : ( types )")(s, op)


def _dma(s: Scanner, op: Op) -> None:
    form("( 'channel_dir , ~channel_index ) attrs")(s, op)
    op.fields["$regions"] = s.enclosed("[]", Scanner.region)


def _global(s: Scanner, op: Op) -> None:
    if s.sees('"'):
        at.keyword(s)
    form("{ constant } @sym_name : &type { = ~initial_value } attrs")(s, op)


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


def _for(s: Scanner, op: Op) -> None:
    op.fields["unsignedCmp"] = s.accept_word("unsigned")
    counter = at.ref(s)
    form("= %lower to %upper step %step")(s, op)
    loop_body(s, op, counter)


def loop_body(s: Scanner, op: Op, counter: at.Ref) -> None:
    """Reads what follows the bounds of a loop."""
    pairs = s.enclosed("()", _carried) if s.accept_word("iter_args") else []
    _results(s, op)
    kinds = op.fields["$results"]
    if len(kinds) != len(pairs):
        raise s.error(f"the loop carries {len(pairs)} values, but gives {len(kinds)} types")
    op.fields["inits"] = [init for _, init in pairs]
    op.fields["$args"] = [
        (counter, at.type_(s) if s.accept(":") else "index"),
        *((name, kind) for (name, _), kind in zip(pairs, kinds, strict=True)),
    ]
    form("region attrs")(s, op)


define("module", "{ @sym_name } { attributes attrs } region")
define("aiex.scratchpad_parameter", "@sym_name : &type attrs")
define("aie.device", "( 'device ) { @sym_name } region attrs")
define("aie.tile", "( #col , #row ) attrs")
define("aie.logical_tile", "< 'tile_type > ( ?col , ?row ) attrs")
define("aie.buffer", _by_value("( %tile ) attrs : &$result { = ~initial_value }"), "tile")
define("aie.external_buffer", "attrs : &$result")
define("aie.lock", _by_value("( %tile { , #lockID } ) attrs"), "tile")
define("memref.global", _global)
define("ctl.barrier", "@sym_name attrs")
define("aie.core aie.mem aie.memtile_dma aie.shim_dma", "( %tile ) region attrs")
define(
    "aie.runtime_sequence aie.bd_chain func.func",
    "{ private } { public } { @sym_name } arguments { attributes attrs } region",
)

define("aie.shim_dma_allocation", _allocation, "tile?")
define("aie.route_endpoint", "@sym_name ( %tile ) 'bundle attrs")
define("aie.route", "from ~sources to ~destinations attrs")
define(
    "aie.flow",
    "( %source , 'source_bundle : #source_channel , %dest , 'dest_bundle : #dest_channel ) attrs",
)
define("aie.cascade_flow", "( %source , %dest ) attrs")
define("aie.configure_cascade", "( %tile , 'inputDir , 'outputDir ) attrs")
define("aie.packet_flow", "( #ID ) region attrs")
define("aie.packet_source aie.packet_dest", "< %tile , 'bundle : #channel > attrs")
define("aie.objectfifo", _objectfifo, "producer consumers*")
define("aie.objectfifo.link", _link, "")
define("aie.objectfifo.allocate", "@objFifo_name ( %tile ) attrs")
define("aie.objectfifo.register_external_buffers", _registration, "tile buffers*")
define(
    "aie.objectfifo_rearm_binding",
    "@sym_name channels ( *tiles { : types } ) locks ( *locks { : types } ) attrs",
)

define("aie.dma", _dma)
define(
    "aie.dma_start",
    "( 'channel_dir , ~channel_index , ^dest , ^chain { , repeat_count = #repeat_count } ) attrs",
)
TRANSFER_ATTRIBUTES = (
    "packet burst_length axcache offset_parameter offset_state_table_idx"
    " length_parameter length_state_table_idx length_core_encoded length_unit"
)
define(
    "aie.dma_bd",
    _dma_bd,
    "buffer offset? len? sizes* strides* bd_id_val?",
    f"{TRANSFER_ATTRIBUTES} dimensions pad_dimensions pad_value bd_id next_bd_id iteration",
)
define("aie.dma_bd_packet", "( #packet_type , #packet_id ) attrs")
_USE_LOCK = _by_value("( %lock , 'action { , %value } { , 'blocking } ) attrs")
define("aie.use_lock", _USE_LOCK, "lock value?", "action blocking acq_en")
define("aie.next_bd", "^dest attrs", attributes="")
define("aie.end", "attrs", attributes="")

define("scf.for", _for, "lower upper step inits*", "unsignedCmp uniform")
define("scf.while", _while, "$operands*", "uniform")
define("scf.condition", "( %condition ) attrs operands { : types }", attributes="uniform")
define("scf.if", "%condition results region { else region } attrs", attributes="uniform")
define("scf.execute_region", "results { no_inline } region attrs", attributes="no_inline")
define("scf.yield", "attrs operands { : types }", attributes="")
define("return func.return", "", "$operands*", "")
