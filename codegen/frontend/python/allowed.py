"""The allow-list: the types and library functions whose effects the interpreter knows.

It goes by names, so that it never imports NumPy.
"""

from __future__ import annotations

import re
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from enum import Enum, EnumType, Flag, auto
from functools import lru_cache
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any, TypeVar

from codegen.frontend.python import sources

_T = TypeVar("_T")
_LIBRARIES = {*sys.stdlib_module_names, "numpy"}


class Kind(Enum):
    VALUE = auto()
    """It never changes, and holds nothing that does."""
    COLLECTION = auto()
    ARRAY = auto()
    RECORD = auto()
    """It has attributes, and no operator runs the user's code on it."""
    HOOKED = auto()
    """It is a record with special methods of the user's."""
    ITERATOR = auto()
    CODE = auto()
    FOREIGN = auto()


def _table(value: _T, **modules: str) -> dict[tuple[str, str], _T]:
    return {(module, name): value for module, names in modules.items() for name in names.split()}


_TYPES = {
    **_table(
        Kind.VALUE,
        builtins="NoneType NotImplementedType ellipsis bool int float complex str bytes range",
        enum="Enum ReprEnum IntEnum StrEnum Flag IntFlag",
        fractions="Fraction",
        numpy="iinfo finfo",
        types="UnionType",
    ),
    **_table(
        Kind.COLLECTION,
        builtins="tuple list dict set frozenset slice dict_keys dict_values dict_items "
        "odict_keys odict_values odict_items",
        collections="deque defaultdict OrderedDict Counter",
    ),
    **_table(
        Kind.RECORD,
        builtins="object",
        abc="ABC",
        contextlib="AbstractContextManager nullcontext",
        types="SimpleNamespace",
        typing="Generic Protocol",
    ),
    **_table(
        Kind.CODE,
        builtins="function builtin_function_or_method method method-wrapper method_descriptor "
        "wrapper_descriptor module type",
        abc="ABCMeta",
        enum="EnumType",
        numpy="ufunc _DTypeMeta _ArrayFunctionDispatcher",
    ),
    **_table(Kind.ARRAY, numpy="ndarray"),
}
CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_NEVER_IMPLICIT = {
    *CONSTRUCTORS,
    *("__call__", "__enter__", "__exit__", "__init_subclass__", "__subclasshook__"),
    *("__annotate__", "__annotate_func__"),
}


def _package(thing: Any) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def is_users(kind: type) -> bool:
    return _package(kind) not in _LIBRARIES and _package(kind) != "codegen"


def is_generated(member: object, owner: type) -> bool:
    """Whether a class has this method from `dataclass`, `NamedTuple`, `Enum` or a built-in type."""
    member = getattr(member, "__func__", member)
    if not isinstance(member, FunctionType):
        return _package(getattr(member, "__objclass__", None)) == "builtins"
    if member.__code__.co_filename == "<string>":
        return is_dataclass(owner) or issubclass(owner, tuple)
    makers = ("collections", "dataclasses", "enum", "reprlib", "typing")
    return member.__globals__.get("__name__") in makers


def hooks_of(kind: type) -> list[object]:
    """The user's special methods that Python may call on its own."""
    return [
        member
        for base in filter(is_users, kind.__mro__)
        for name, member in vars(base).items()
        if name[:2] == name[-2:] == "__" and name not in _NEVER_IMPLICIT
        if callable(member) and not is_generated(member, base)
    ]


@lru_cache(1024)
def _kind_of(kind: type) -> Kind:
    package = _package(kind)
    if (package, kind.__name__) in _TYPES:
        return _TYPES[package, kind.__name__]
    if is_users(kind):
        bases = [base for base in kind.__mro__ if not is_users(base) and base is not tuple]
        if any(_kind_of(base) not in (Kind.VALUE, Kind.RECORD) for base in bases):
            return Kind.FOREIGN
        if hooks_of(kind):
            return Kind.HOOKED
        return Kind.COLLECTION if issubclass(kind, tuple) else Kind.RECORD
    if issubclass(kind, Iterator):
        return Kind.ITERATOR
    if package == "codegen":
        return Kind.RECORD if kind.__name__ == "Descriptor" else Kind.VALUE
    is_numpy_value = any(
        base.__name__ in ("number", "bool", "bool_", "dtype") for base in kind.__mro__
    )
    return Kind.VALUE if package == "numpy" and is_numpy_value else Kind.FOREIGN


def kind_of(thing: object) -> Kind:
    kind: Any = type(thing)
    return _kind_of(kind)


class Use(Flag):
    """How a function treats its operands. Unless said here, it reads them and all that they hold,
    through their operators, and changes nothing."""

    READS = auto()
    SHALLOW = auto()
    """It moves their items, and does not look at them."""
    STORES = auto()
    """It only keeps them."""
    CONSTANT = auto()
    """It may go by their types, so it could take a run-time value for something else."""
    NEW = auto()
    """Nothing else refers to its result."""
    LAZY = auto()
    """It makes an iterator."""
    CHANGES = auto()
    """It changes its first operand, which for a method is the object."""
    CALLS_FIRST = auto()
    CALLS_SECOND = auto()
    SHOWS = auto()
    """It makes text for people, which the sequence does not get back."""


_MOVES = Use.SHALLOW | Use.NEW
_WRAPS = _MOVES | Use.LAZY
_OPERATORS = (
    "add sub mul floordiv truediv mod pow neg pos abs invert lshift rshift and_ or_ xor index "
    "lt le gt ge eq ne not_ truth getitem"
)
_LOGGING = "debug info warning error"
_FUNCTIONS: dict[Use, dict[str, str]] = {
    Use.READS: {
        "builtins": "abs all any ascii bin chr complex divmod float format hash hex int max min "
        "oct ord pow repr round str sum bytes",
        "bisect": "bisect_left bisect_right",
        "fractions": "Fraction",
        "operator": _OPERATORS,
    },
    Use.SHALLOW: {"builtins": "bool callable issubclass len next range super"},
    Use.SHALLOW | Use.CONSTANT: {"builtins": "isinstance", "copy": "copy"},
    Use.CONSTANT: {
        "copy": "deepcopy",
        "dataclasses": "asdict astuple",
        "struct": "calcsize pack unpack unpack_from",
    },
    Use.NEW: {
        "builtins": "dict frozenset set sorted",
        "collections": "Counter OrderedDict defaultdict",
    },
    _MOVES: {"builtins": "list tuple", "collections": "deque"},
    Use.STORES | Use.NEW: {
        "builtins": "object slice",
        "contextlib": "nullcontext",
        "functools": "partial",
        "operator": "attrgetter itemgetter",
        "types": "SimpleNamespace",
    },
    _WRAPS: {
        "builtins": "enumerate iter reversed zip",
        "itertools": "batched chain combinations combinations_with_replacement count cycle islice "
        "pairwise permutations product repeat zip_longest",
    },
    _WRAPS | Use.CALLS_FIRST: {"builtins": "map"},
    Use.NEW | Use.LAZY | Use.CALLS_FIRST: {
        "builtins": "filter",
        "itertools": "dropwhile filterfalse starmap takewhile",
    },
    Use.NEW | Use.LAZY | Use.CALLS_SECOND: {"itertools": "accumulate"},
    Use.NEW | Use.CALLS_SECOND: {"itertools": "groupby"},  # Its groups share its state.
    Use.CALLS_FIRST: {"functools": "reduce"},
    Use.CHANGES: {"bisect": "insort_left insort_right", "heapq": "heapify heappop heappush"},
    Use.SHOWS: {"builtins": "print", "logging": _LOGGING},
    Use.CONSTANT | Use.NEW | Use.LAZY: {"numpy": "ndindex"},
}
_BY_NAME = defaultdict[str, list[tuple[str, Use]]](list)
for _use, _modules in _FUNCTIONS.items():
    for _module, _name in _table(_use, **_modules):
        _BY_NAME[_name].append((_module, _use))

_NUMPY_MAKERS = "arange array copy eye full full_like identity ones ones_like zeros zeros_like"
_NUMPY = {
    name: most
    for most, names in {
        2: "all amax amin any argmax argmin around concatenate dot max mean min outer round stack",
        3: "clip cumprod cumsum prod sum take",
        9: f"{_NUMPY_MAKERS} append argsort array_equal array_split asarray astype broadcast_to "
        "count_nonzero diff dtype flatnonzero flatten flip hstack item linspace meshgrid moveaxis "
        "ndim nonzero pad ravel ravel_multi_index repeat reshape roll searchsorted shape size sort "
        "split squeeze swapaxes tile tobytes tolist transpose unique unravel_index vstack where "
        "frombuffer view",
    }.items()
    for name in names.split()
}
"""These functions and methods write no array, given at most so many operands and no `out=`."""

_BOUND = MethodType | BuiltinFunctionType | MethodWrapperType
JOURNALED = (list, dict, deque, defaultdict, OrderedDict, Counter)
_CONTAINERS = (*JOURNALED, set)
_METHODS = {
    name: use
    for use, names in {
        Use.SHALLOW: "get items keys values",
        _MOVES: "copy",
        Use.READS: "count index isdisjoint issubset issuperset most_common total",
        Use.NEW: "difference intersection symmetric_difference union",
        Use.CHANGES | Use.STORES: "append appendleft",
        Use.CHANGES | Use.SHALLOW: "clear extend extendleft move_to_end pop popitem popleft "
        "insert reverse rotate setdefault",
        Use.CHANGES: "add discard remove sort update",
    }.items()
    for name in names.split()
}


def owner_of(target: Any) -> object:
    """The object of a bound method, or else None."""
    is_bound = isinstance(target, _BOUND)
    return target.__self__ if is_bound and not isinstance(target.__self__, ModuleType) else None


def use_of(target: Any, args: Sequence[Any] = (), named: Mapping[str, Any] = {}) -> Use | None:
    """How this call treats its operands, or None if it is not on the allow-list."""
    function = target.__func__ if type(target) is MethodType else target
    if type(function) is FunctionType and sources.is_ours(function.__code__):
        return Use.READS
    if _package(type(target)) == "operator" and type(target).__name__ == "itemgetter":
        return Use.READS
    if kind_of(target) is not Kind.CODE:
        return None
    name = getattr(target, "__name__", "")
    if name == "__init__" and getattr(target, "__objclass__", None) is object:
        return Use.STORES
    if (owner := owner_of(target)) is not None:
        is_own = type(function) is FunctionType and not is_library(function)
        if is_own and not is_generated(function, type(owner)):
            return None
        return _method_use(owner, name, len(args), named)
    for module, use in _BY_NAME.get(name, ()):
        if getattr(sys.modules.get(module), name, None) is target:
            if target is print and named.get("file") not in (None, sys.stdout, sys.stderr):
                return Use.READS
            return use | Use.CALLS_FIRST if target is iter and len(args) == 2 else use
    if _package(target) == "math":
        return Use.READS
    if isinstance(target, type):
        return _class_use(target)
    if vars(sys.modules.get("numpy", sys)).get(name) is target:
        return _numpy_use(name, getattr(target, "nin", _NUMPY.get(name)), len(args), named)
    return None


def is_library(function: FunctionType) -> bool:
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    return package in _LIBRARIES or sources.is_ours(function.__code__)


def is_library_module(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] in (*_LIBRARIES, "codegen")


def _class_use(kind: type) -> Use | None:
    if _package(kind) == "codegen":
        return Use.READS
    if _package(kind) == "numpy":
        return Use.CONSTANT if _kind_of(kind) is Kind.VALUE else None
    if _package(kind) == "builtins" and issubclass(kind, BaseException):
        return Use.STORES
    if isinstance(kind, EnumType):
        is_hooked = hooks_of(kind) or _package(getattr(kind, "_missing_", None)) != "enum"
        return None if is_hooked else Use.CONSTANT
    is_plain = is_users(kind) and _kind_of(kind) in (Kind.RECORD, Kind.COLLECTION)
    return Use.STORES | Use.NEW if is_plain and not constructors_of(kind) else None


def constructors_of(kind: type) -> list[object]:
    """The user's code that making an instance runs."""
    members = [
        vars(base)[name]
        for base in filter(is_users, kind.__mro__)
        for name in CONSTRUCTORS
        if name in vars(base) and not is_generated(vars(base)[name], base)
    ]
    fields = getattr(kind, "__dataclass_fields__", {})
    factories = [field.default_factory for field in fields.values()]
    members += [make for make in factories if callable(make) and make not in _CONTAINERS]
    setters = (getattr(kind, name, None) for name in fields)
    return members + [s for s in setters if type(s) is property or hooks_of(type(s))]


def _numpy_use(name: str, most: int | None, given: int, named: Mapping[str, Any]) -> Use | None:
    if most is None or given > most or "out" in named:
        return None
    if name in ("prod", "sum"):  # They use the `*` and `+` of a run-time value.
        return Use.READS
    is_new = name in _NUMPY_MAKERS.split() and "copy" not in named
    return Use.CONSTANT | Use.NEW if is_new or name == "tolist" else Use.CONSTANT


def _method_use(owner: Any, name: str, given: int, named: Mapping[str, Any]) -> Use | None:
    kind, title = kind_of(owner), type(owner).__name__
    if type(owner) in _CONTAINERS:
        return _METHODS.get(name)
    if kind is Kind.ARRAY:
        return None if name == "sort" else _numpy_use(name, _NUMPY.get(name), given + 1, named)
    if (
        type(owner) is str
        and name in ("format", "format_map")
        and re.search(r"{[^{}:]*[.[]", owner)
    ):
        return None  # Such a field reads an attribute or an item.
    if kind is Kind.VALUE or isinstance(owner, tuple | frozenset):
        return Use.NEW if name == "split" else Use.READS
    if isinstance(owner, type) and name in ("from_bytes", "from_iterable", "fromkeys", "_make"):
        return Use.READS if name in ("from_bytes", "_make") else Use.NEW
    if _package(type(owner)) == "contextlib" and name in ("__enter__", "__exit__"):
        uses = {"nullcontext": Use.STORES, "_GeneratorContextManager": Use.STORES | Use.CHANGES}
        return uses.get(title)
    is_log = _package(type(owner)) == "logging" and name in _LOGGING.split()
    return Use.SHOWS if is_log else None
