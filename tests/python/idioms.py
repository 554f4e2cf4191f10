"""Bodies of `main(n, m)`, one a line, where `;;` starts a new line and each `>` indents it.

Those of SAME must do what CPython does. Those of EITHER may be refused instead.
"""

# ruff: noqa: E501

HEAD = """import argparse, bisect, collections, contextlib, copy, dataclasses, enum, fractions, functools, heapq
import io, itertools, json, logging, math, operator, random, re, struct, types, typing
from collections import Counter, OrderedDict, defaultdict, deque
from types import SimpleNamespace as Box
import numpy as np
from codegen.lang import *
design = Design("npu2")
def out(value): design.shim(0).write(0, value & 0xFFFFFFFF)

TABLE, SIZES, LOG, TOTAL = np.arange(8) * 3, [4, 8, 16], [], 0

class Ticker:
    def __init__(self, first): self.__next = first
    def __call__(self):
        self.__next += 4
        return self.__next
    @property
    def another(self): return self()
    def __getitem__(self, k): return self() if k > 1 else k
    def __enter__(self): return self
    def __exit__(self, *_): self()
    def each(self):
        self.last = 1
        yield 1
class Doubler(Ticker):
    def __call__(self): return 2 * super().__call__()
class Child(Ticker):
    def __init__(self): super().__init__(1)
    @property
    def another(self): return super().another + 1
class Nosy:
    def __init__(self): self.count = 0
    def bump(self):
        self.count += 1
        return self.count
    def __len__(self): return self.bump()
    def __add__(self, other): return self.bump()
    def __iadd__(self, other): return self.bump() and self
    def __neg__(self): return self.bump()
    def __eq__(self, other): return self.bump() > 1
    def __lt__(self, other): return self.bump() > 1
    def __hash__(self): return self.bump()
    def __contains__(self, item): return self.bump() > 1
    def __iter__(self): return iter([self.bump()])
    def __repr__(self): return "x" * self.bump()
    def __index__(self): return self.bump()
class Lazy:
    def __init__(self): self.asked = []
    def __getattr__(self, name):
        self.asked.append(name)
        return len(self.asked)
class Cached:
    def __init__(self): self.k = 1
    @functools.cached_property
    def twice(self): return 2 * self.k
class Vector:
    def __init__(self, x): self.x = x
    def __add__(self, other): return Vector(self.x + other.x)
    def __len__(self): return 2
    def __iter__(self): yield from (self.x, -self.x)
class Slotted:
    __slots__ = ("x",)
    def __init__(self, x): self.x = x
class Static:
    count = 0
    @classmethod
    def bump(cls): cls.count += 1
    @staticmethod
    def twice(k): return 2 * k
class Stack(list):
    top = 0
class Color(enum.Enum):
    RED = 1
    BLUE = 2
class Step(enum.IntEnum):
    ONE = 1
class Pair(typing.NamedTuple):
    a: int
    b: int = 7
    def total(self): return self.a + self.b
@dataclasses.dataclass
class Cursor:
    at: int = 0
    seen: list = dataclasses.field(default_factory=list)
    def advance(self, by): self.at += by
@dataclasses.dataclass(frozen=True)
class Shape:
    rows: int
    columns: int = 4
    @property
    def size(self): return self.rows * self.columns
@dataclasses.dataclass
class Checked:
    k: int
    def __post_init__(self): self.twice = 2 * self.k
@dataclasses.dataclass
class Numbered:
    k: int = dataclasses.field(default_factory=itertools.count().__next__)

def first_above(n, limit):
    for k in range(n):
        if k * k > limit:
            return k, True
    return -1, False
def either(flag):
    if flag: return [1, 2]
    return [3, 4]
def multiples(k):
    for j in range(3): yield j * k
def logged():
    for j in range(4):
        LOG.append(j)
        yield j
def typed(k):
    yield 1 if isinstance(k, int) else 2
def lenient(things):
    try: return int(things[0])
    except Exception: return 99
def attempt(function):
    try: return int(function())
    except Exception: return 99
def count_up():
    global TOTAL
    TOTAL += 1
    return TOTAL
def remembers(seen=[]):
    seen.append(0)
    return len(seen)
@functools.lru_cache
def square(k): return k * k
@functools.cache
def noted(k): return count_up()
@functools.cache
def once(k): out(k)
@functools.cache
def log_once(k): LOG.append(k)
def missing(things): yield things[0] is None
@contextlib.contextmanager
def bracket(k):
    out(k)
    yield k
    out(k + 1)
"""

SAME = """
c = Doubler(m) ;; for i in range(n): ;;> with c: ;;>> out(c() + c.another + c[i])
c = Child() ;; for i in range(n): out(c.another)
c = Ticker(0) ;; for i in range(n): ;;> for x in map(lambda k: k + c(), [1, 2]): out(x)
for i in range(n): out(Ticker(i)())
for x in (out(k) or k for k in range(3)): out(x + n)
out(any(12 // k == 12 for k in (1 + n % 1, m)) + all(k > 1 for k in (n, m)))
xs = [1, 2, 3] ;; for x in xs: ;;> out(x) ;;> if n > 2: ;;>> xs[1] = 9 ;;>> if m > 4: break
for c in range(20): ;;> if c == m: continue ;;> if c >= n: break ;;> out(c)
for k in itertools.count(): ;;> if k >= n: break ;;> out(k)
for k, x in enumerate(zip(SIZES, reversed(SIZES))): ;;> if k == n: break ;;> out(x[1])
for a, b in itertools.product(range(2), range(3)): ;;> if a + b == n: return ;;> out(b)
for x in multiples(2): ;;> if x == n: break ;;> out(x)
k, found = first_above(n, m) ;; out(k + 10 * found)
for i in range(n): ;;> with scope(): ;;>> if i == m: continue ;;>> out(i)
if n < 3: x = 1 ;; elif n < 9: x = 2 ;; else: raise ValueError(n) ;; out(x)
for i, k in zip(range(n), range(20, 10, -4)): out(i + k)
out(((n, m) == (3, 0)) + 2 * (m in range(1, n, 2)) + 4 * ((n > 1) == np.True_))
out((n in {1, 3}) + 2 * (n in {4: 0}) + 4 * (n in TABLE) + 8 * (n in deque([6])))
st = [0, 0] ;; if m: st = [1, 2] ;; st[0] += 1 ;; out(st[0])
cur, nxt = [0], [0] ;; for i in range(n): cur = [cur[0] + 1] ;; cur[0] += 1 ;; out(cur[0])
xs = [1, 2] ;; for i in range(n): ;;> xs[0] += i ;;> xs = xs[1:] + xs[:1] ;; out(xs[0])
d: dict = {"k": 0} ;; if d.get("k") < m: d = dict(k=4) ;; d["k"] += n ;; out(d["k"])
xs = [1, 2] ;; a, b = xs ;; for x in xs: out(x) ;; if m: xs = sorted(SIZES)[:2] ;; ys = xs ;; ys.append(n) ;; out(sum(xs))
for i in range(n): out(struct.unpack("I", struct.pack("f", 1.1))[0] + struct.calcsize("q"))
for i in range(n): out(int(np.float32(1.1).view(np.uint32)) + int(np.frombuffer(b"ab", np.uint8)[1]))
for i in range(n): out(i + np.iinfo(np.int8).max + np.finfo(np.float16).nmant + np.dtype("int32").itemsize)
for i in range(n): ;;> for k, g in itertools.groupby([1, 3, 2], key=lambda x: x % 2): out(k + len(list(g)))
xs = either(n > 2) ;; xs[0] += 5 ;; out(sum(xs))
a, b = [1, 2], [3, 4] ;; for i in range(n): a, b = b, a ;; out(a[0])
a = [0, 1] ;; for i in range(n): a = [a[1], a[0] + a[1]] ;; out(a[0])
x = y = (0, 0) ;; for i in range(n): x, y = (x[0] + 1, 0), (y[0] + 2, 0) ;; out(x[0]) ;; out(y[0])
t = (1, 2) ;; x = y = (0, 0) ;; for i in range(n): ;;> x, y = (t, t) if x[0] == 0 else (x, (5, 6)) ;; out(x[0] + y[0])
a = b = [0] ;; for i in range(n): a[0] += i ;; out(b[0])
a = b = Box(k=0) ;; for i in range(n): a.k += 2 ;; out(b.k)
xs = [1, 2, 3] ;; for i in range(n): xs[:] = xs[1:] + xs[:1] ;; out(xs[0])
xs = [1, 2, 3] ;; for i in range(n): xs.reverse() ;; out(xs[0])
q = deque([1, 2, 3]) ;; for i in range(n): q.rotate() ;; out(q[0])
q = deque([0, 0], maxlen=2) ;; for i in range(n): q.append(i) ;; out(q[0])
d = {"a": 0} ;; for i in range(n): d.update(a=d.get("a") + i) ;; out(d["a"])
d = defaultdict(int, a=1) ;; for i in range(n): d["a"] += 2 ;; out(d["a"])
d = Counter(a=1) ;; for i in range(n): d["a"] += d["b"] + 2 ;; out(d["a"])
d = defaultdict(list) ;; d[0].append(n) ;; out(d[0][0] + len(d[1]) + len(d))
d = {1: 2, 3: 4} ;; for k, v in d.items(): ;;> if n > k: d[3] = 9 ;;> out(v)
for i in range(n): ;;> s = {1} ;;> s.add(2) ;;> xs = [] ;;> xs += [i] ;;> out(len(s) + xs[0])
for i in range(n): ;;> it = iter([i, 5]) ;;> out(next(it) + next(it))
for i in range(n): print(i, f"row {i:4d} of {[n]}", sep=",") ;; logging.getLogger("x").debug("%s", n)
for i in range(n): out(math.prod([i, 2]) + math.ceil(2.5) + math.gcd(4, 6) + (9).bit_length())
for i in range(n): out(int(np.prod((2, 3))) + TABLE[i] + int(np.cumsum(TABLE)[2]) + TABLE.sum())
for i in range(n): ;;> a = np.zeros(2, int) ;;> a[1] = 4 ;;> out(i + (a + 1).reshape(1, 2).max())
for i in range(n): out(len("a,b".split(",")) + len(f"{3:04d}") + len("%d" % 10) + int("7"))
for i in range(n): out(sorted(SIZES, key=lambda k: -k)[0] + max(SIZES, key=operator.neg) + min(i, 2))
for i in range(n): out(functools.reduce(operator.add, [i, m, 1]) + functools.partial(max, 2)(i))
for i in range(n): out(Pair(i).total() + Pair(1)._replace(b=i).b + Shape(i).size + Checked(i).twice)
for i in range(n): out(dataclasses.replace(Shape(2), columns=i).size + (Shape(1) == Shape(1)))
a = argparse.Namespace(k=3) ;; for i in range(n): out(a.k)
t = 0 ;; for i in range(n): ;;> rows = [[k] for k in range(2)] ;;> for j in range(m): rows[0][0] += 1 ;;> t += rows[0][0] + len([0] * rows[1][0]) ;; out(t)
for i in range(n): ;;> c = Cursor() ;;> c.advance(i) ;;> out(c.at + len(c.seen))
c = Cursor() ;; for i in range(n): c.advance(i) ;; out(c.at)
p = Pair(0) ;; for i in range(n): p = Pair(p.b, p.a + i) ;; out(p.a)
for i in range(n): out(Color.RED.value + Color(2).value + Step.ONE * i + len(list(Color)))
for i in range(n): out(Static.twice(i) + Slotted(i).x + square(3))
for i in range(n): out((Vector(i) + Vector(m)).x + len(Vector(1)) + sum(Vector(i)))
for i in range(n): ;;> for x in multiples(i): out(x)
for i in range(n): ;;> with bracket(i) as k, contextlib.nullcontext(): out(k)
b = Box(k=n) ;; for i in range(n): setattr(b, "k", getattr(b, "k") + hasattr(b, "j")) ;; out(b.k)
out(isinstance(n, int) + isinstance(n > 1, bool) + isinstance(n, (list, str)) + (n is None))
out(lenient(["x"]) + count_up() + len(json.dumps([1])) + len(re.findall("a", "aa")) + n)
r = random.Random(1) ;; xs = [1, 2, 3] ;; r.shuffle(xs) ;; out(xs[n % 3] + r.randint(0, 9))
a = np.zeros(2, int) ;; np.add(a, 1, out=a) ;; np.copyto(a, a * 3) ;; out(a[0] + n)
h = [3, 5] ;; if n: ;;> heapq.heappush(h, 4) ;;> heapq.heappop(h) ;; out(h[0])
r = range(m, n) ;; for i in r: out(i) ;; for i in r: out(len(r) + r.start)
k = 0 ;; def bump(): ;;> nonlocal k ;;> k += 1 ;;> return k ;; for i in range(n): out(sorted([1], key=lambda _: bump() * 0)[0] + k)
fs = [lambda: k for k in range(2)] ;; for i in range(n): out(fs[0]() + i)
x = y = 0 ;; for i in range(n): ;;> for j in range(m): ;;>> for k in range(2 + i): x, y = y + 1, x ;; out(x - y)
"""

EITHER = """
a, b = {"k": 0}, {"k": 9} ;; first = a ;; for i in range(n): ;;> a, b = b, a ;;> a["k"] += 1 ;; out(first["k"])
a, b, c = [0], [10], [20] ;; keep = c ;; for i in range(n): ;;> a, b, c = b, c, a ;;> a[0] += 1 ;; out(keep[0])
a, b = Box(k=0), Box(k=9) ;; first = a ;; for i in range(n): ;;> a, b = b, a ;;> a.k += 1 ;; out(first.k)
a = b = [0] ;; for i in range(n): ;;> a[0] += 1 ;;> a = [5] ;; out(b[0])
a, b = [0], [1] ;; for i in range(n): ;;> a[0] += 1 ;;> out(b[0]) ;;> b = a
a, b = [0], [1] ;; for i in range(n): ;;> b = a ;; a[0] = 7 ;; out(b[0])
a, b = [0], [5] ;; c, d = a if n else b, a if m else b ;; c[0] = 9 ;; out(d[0])
a, b = [0], [5] ;; both = (a, b) ;; (a if n else b)[0] = 9 ;; out(sum(map(sum, both)))
a, b = [0], [5] ;; heapq.heappush(a if n else b, 1) ;; out(len(a))
a, b = [0, 1], [5, 6] ;; for x in a: ;;> (a if n else b)[1] = 9 ;;> out(x)
a, b = [0], [5] ;; c = a if n else b ;; c += [1] ;; out(len(a))
a, b = [1, 2], [5, 6] ;; random.Random(1).shuffle(a if n else b) ;; out(a[0])
a = [0] ;; b = a ;; if n: a = [1] ;; a[0] += 5 ;; out(b[0])
a = [0] ;; b = Box(a=a) ;; if n: a = [1] ;; a[0] += 5 ;; out(b.a[0])
a, b = [0], [] ;; b.append(a) ;; if n: a = [1] ;; a[0] += 5 ;; out(b[0][0])
a = [0] ;; b = sum([], a) ;; if n: a = [1] ;; a[0] += 5 ;; out(b[0])
a = [0] ;; b = Box(count=a.count) ;; b.count(0) ;; if n: a = [1] ;; a[0] += 5 ;; out(b.count(5))
def keep(xs): return lambda: xs[0] ;; a = [0] ;; f = keep(a) ;; if n: a = [1] ;; a[0] += 5 ;; out(f())
def keep(*xs): return xs ;; a = [0] ;; b = keep(a) ;; if n: a = [1] ;; a[0] += 5 ;; out(b[0][0])
def make(): return [0] ;; b = [make()] ;; def get(): return b[0] ;; a = get() ;; if n: a = [1] ;; a[0] += 5 ;; out(b[0][0])
a = [0] ;; g = (x for x in a) ;; if n: a = [1] ;; a[0] += 5 ;; out(next(g))
a = {0: 0} ;; v = a.values() ;; if n: a = {0: 1} ;; a[0] += 5 ;; out(sum(v))
a = [0, 1] ;; for x in a: ;;> if n: a = [2, 3] ;;> a[1] = 9 ;;> out(x)
a = [0] ;; def f(): ;;> nonlocal a ;;> if n: a = [1] ;;> a[0] += 5 ;;> return 0 ;; out(a[f()])
a, b = [0], [0] ;; for i in range(n): ;;> a[0] += 1 ;;> a = b ;; out(b[0])
a, b = [0], [0] ;; for i in range(n): ;;> if m > 1: a = [0] ;;> a[0] += 1 ;;> a = b ;; out(b[0])
a, b, late = [0], [0], False ;; for i in range(n): ;;> if m > 4: a = [1] ;;> a[0] += 1 ;;> out(b[0]) ;;> b = a if late else [i] ;;> late = True
if n: a = b = [0] ;; else: a, b = [0], [0] ;; a[0] = 4 ;; out(b[0])
if n: a = b = [0] ;; else: a = b = [1] ;; a[0] += 4 ;; out(b[0])
rows = [[0], [1]] ;; rows[n % 2][0] = 7 ;; out(rows[0][0])
a, b = {1}, {1} ;; c = a if n else b ;; c.add(2) ;; out(len(a))
a, b = bytearray(1), bytearray(1) ;; c = a if n else b ;; c[0] = 2 ;; out(a[0])
a, b = np.zeros(1, int), np.zeros(1, int) ;; c = a if n else b ;; c[0] = 2 ;; out(a[0])
q = deque([1], 1) if n else deque([1], 2) ;; q.append(2) ;; out(len(q))
out(int(math.copysign(1, 0.0 if n else -0.0)))
a, b = [0], [0] ;; out((a if n else b) is a)
a, b = [0], [0] ;; out(id(a if n else b) == id(a))
a, b = [0], [0] ;; out(operator.is_(a if n else b, a))
a, b = (1, [2]), tuple([1, [2]]) ;; out((a if n else b) is a)
a, b = tuple([1, 2]), tuple([1, 2]) ;; out((a if n else b) is a)
out((n > 1) is True)
out(1 if range(1, n) else 2)
out(not range(n))
out(bool(range(n)))
out(len(range(n) or [1, 2]))
out(range(n) == range(m))
out(range(n) != range(0))
out(range(n) in [range(3)])
out([range(n)] == [range(m)])
out({range(3): 1}.get(range(n), 2))
out(any([range(n)]))
out(isinstance(range(n), range))
out(len(str(range(n))))
out(range(n, 0, -1).start)
out(len(range(0, 9, m - 2 or 1)))
out(len(list(filter(None, [range(n)]))))
e = enumerate(range(n)) ;; for k, i in e: out(i) ;; for k, i in e: out(i)
e = zip(range(n), range(9)) ;; for j in range(m): ;;> for k, i in e: out(i)
e = reversed(range(n)) ;; for a, b in zip(e, e): out(a - b)
it = iter(range(6)) ;; for k in it: ;;> if k == n: break ;; for k in it: out(k)
it = iter(range(6)) ;; for j, k in enumerate(it): ;;> if k == n: break ;; out(next(it, 9))
it = iter(range(6)) ;; for k in iter(it): ;;> if k == n: break ;; out(len(list(it)))
it = iter(range(6)) ;; for k, in zip(*[it]): ;;> if k == n: break ;; out(next(it, 9))
it = iter(range(6)) ;; for k in itertools.chain.from_iterable([it]): ;;> if k == n: break ;; out(next(it, 9))
for k in (it := iter(range(6))): ;;> if k == n: break ;; out(next(it, 9))
its = [iter(range(6))] ;; for k in next(iter(its)): ;;> if k == n: break ;; out(next(its[0], 9))
it = iter(range(6)) ;; def skip(): ;;> for k in it: ;;>> if k == n: return ;; skip() ;; out(next(it, 9))
it = iter(range(6)) ;; out(n in it) ;; out(next(it, 9))
it = iter([n, 3, 4]) ;; out(3 in it) ;; out(next(it, 9))
it = iter(range(6)) ;; out(any(k == n for k in it)) ;; out(next(it, 9))
it = iter(range(6)) ;; out(any(k == n for _ in [0] for k in it)) ;; out(next(it, 9))
it = iter([n, m, 1]) ;; out(all(it)) ;; out(len(list(it)))
it = iter([n, m, 1]) ;; out(list(map(all, [it]))[0]) ;; out(len(list(it)))
it = iter(range(6)) ;; if n: next(it) ;; out(next(it))
it = iter(range(6)) ;; if n: it.__next__() ;; out(next(it))
it = iter(range(6)) ;; x = n and next(it) ;; out(next(it))
it = iter(range(6)) ;; if n: out(2 in it) ;; out(next(it))
it = iter(range(2)) ;; if n: a, b = it ;; out(next(it, 9))
it = iter(range(6)) ;; if n: list(map(next, [it])) ;; out(next(it))
it = iter(range(6)) ;; if n: list(itertools.chain.from_iterable([it])) ;; out(next(it, 9))
d = {0: iter(range(6))} ;; if n: next(d.get(0)) ;; out(next(d[0]))
it, xs = iter([7]), [0] ;; if n: xs[:] = it ;; out(next(it, 9))
it = iter([7]) ;; if n: ;;> xs = [] ;;> xs += it ;; out(next(it, 9))
c = itertools.count() ;; for i in range(n): out(next(c))
c = itertools.cycle([1, 2]) ;; for i in range(n): ;;> for k, _ in zip(c, [0]): out(k)
for x in (out(k) for k in range(3)): ;;> if n: break
for k in logged(): ;;> if k == n: break ;; out(len(LOG))
if n: list(logged()) ;; out(len(LOG))
xs = [1, 2, 3] ;; for k in iter(xs.pop, 1): ;;> if n: break ;; out(len(xs))
c = Ticker(0) ;; for i in range(n): ;;> for x in c.each(): out(x) ;; out(hasattr(c, "last"))
d = defaultdict(int) ;; if n: d[3] ;; out(len(d))
d = defaultdict(int) ;; if n: operator.getitem(d, 3) ;; out(len(d))
d = defaultdict(int) ;; if n: operator.itemgetter(3)(d) ;; out(len(d))
d = defaultdict(int) ;; if n: "%(k)d" % d ;; out(len(d))
d = defaultdict(int) ;; if n: "{k}".format_map(d) ;; out(len(d))
d = defaultdict(itertools.count().__next__) ;; x = d[1] if n else d[1] ;; out(x)
d = {} ;; if n: d.setdefault(1, 2) ;; out(len(d))
d = {1: 1, 2: 2} ;; if n: d[1] = d.pop(1) ;; out(next(iter(d)))
d = OrderedDict(a=1, b=2) ;; if n: d.move_to_end("a") ;; out(next(iter(d.values())))
d = collections.ChainMap({1: 1}) ;; if n: d[1] = 2 ;; out(d[1])
d = {1: 1} ;; if n: d |= {1: 2} ;; out(d[1])
s = set() ;; if n: s.add(1) ;; out(len(s))
s = {1} ;; if n: s |= {2} ;; out(len(s))
s = {1} ;; if n: set.add(s, 2) ;; out(len(s))
s = {1} ;; if n: operator.ior(s, {2}) ;; out(len(s))
s = set() ;; if n: list(map(s.add, [1])) ;; out(len(s))
xs = [[0]] ;; if n: operator.setitem(xs[0], 0, 4) ;; out(xs[0][0])
xs = [[1, 2]] ;; if n: list(map(list.reverse, xs)) ;; out(xs[0][0])
xs = [1, 2] ;; if n: operator.methodcaller("reverse")(xs) ;; out(xs[0])
xs = [2, 1] ;; if n: xs.sort() ;; out(xs[0])
xs = [1] ;; if n: xs *= 2 ;; out(len(xs))
xs, ys = [2, 1], [] ;; if n: sorted(xs, key=lambda k: ys.append(k) or k) ;; out(len(ys))
xs = [5] ;; if n: max([1], key=xs.append) ;; out(len(xs))
xs = Stack([1]) ;; if n: xs.top = xs[0] = 3 ;; out(xs.top + xs[0])
a = np.zeros(2, np.uint8) ;; if n: struct.pack_into("B", a, 0, 5) ;; out(int(a[0]))
a = np.zeros(2, int) ;; if n: a.view()[0] = 5 ;; out(a[0])
a = np.zeros(2, int) ;; if n: np.frombuffer(a, int)[0] = 5 ;; out(a[0])
out(struct.pack("?", n)[0])
for k, g in itertools.groupby([1, 1, 2]): ;;> if n: next(g) ;;> out(len(list(g)))
g = iter([]) ;; for k, g in itertools.groupby([3, 3, 4]): ;;> if k == n: break ;; out(len(list(g)))
out(len(list(itertools.groupby([n, 3]))))
b = bytearray(2) ;; if n: b[0] = 1 ;; out(b[0])
a = np.zeros(2, int) ;; if n: a.fill(1) ;; out(a[0])
a = np.zeros(2, int) ;; if n: a += 1 ;; out(a[0])
a = np.zeros(2, int) ;; if n: a[:1][0] = 1 ;; out(a[0])
a = np.zeros(2, int) ;; if n: a.reshape(1, 2)[0, 0] = 1 ;; out(a[0])
a = np.zeros(2, int) ;; if n: np.asarray(a)[0] = 1 ;; out(a[0])
a = np.zeros(2, int) ;; if n: np.array(a, copy=False)[0] = 1 ;; out(a[0])
a = np.zeros(2, int) ;; if n: a.flat[0] = 1 ;; out(a[0])
a = np.zeros(2, int) ;; for i in range(n): np.add(a, 1, out=a) ;; out(a[0])
a = np.zeros(2, int) ;; for i in range(n): np.add(a, 1, a) ;; out(a[0])
a = np.zeros(2, int) ;; if n: np.copyto(a, 5) ;; out(a[0])
a = np.zeros(2, int) ;; if n: np.put(a, 0, 5) ;; out(a[0])
a = np.zeros(2, int) ;; if n: np.add.at(a, 0, 5) ;; out(a[0])
a = np.ones(2, int) ;; if n: np.cumsum(a, 0, None, a) ;; out(a[1])
a = np.ones(2, int) ;; if n: a.clip(4, 5, a) ;; out(a[1])
a = np.ones(1, int) ;; if n: np.ones((2, 1), int).sum(0, None, a) ;; out(a[0])
a = np.array([2, 1]) ;; if n: a.sort() ;; out(a[0])
a = np.eye(2, dtype=int) ;; if n: np.fill_diagonal(a, 3) ;; out(a[0, 0])
x = np.uint8(250) ;; for i in range(n): x += np.uint8(3) ;; out(int(x))
out(int(np.uint8(100) * n))
out(int(np.array([200, 100], np.uint8)[n % 2] * 2))
out(int((n > np.int64(1)) + (m > np.int64(1))))
out(int(~(np.True_ if n else np.False_)))
out(isinstance(TABLE[n], int))
out(int(np.sum(n == TABLE)))
out(np.isscalar(n))
out(np.array([n]).dtype == object)
out(int(np.where(n > 2, 1, 2)))
out(n == fractions.Fraction(3))
out(n == 3 + 0j)
r = random.Random(1) ;; for i in range(n): out(r.randint(0, 99))
random.seed(1) ;; for i in range(n): out(random.randint(0, 99))
np.random.seed(1) ;; for i in range(n): out(np.random.randint(99))
r = np.random.default_rng(1) ;; if n: r.integers(9) ;; out(r.integers(99))
s = io.StringIO() ;; if n: print("x", file=s) ;; out(len(s.getvalue()))
s = io.StringIO() ;; print(n, file=s) ;; out(len(s.getvalue()))
out(len(str(n)))
out(len(repr([n])))
out(len(format(n)))
out(len(ascii(n)))
out(len("%s" % n))
out(len("{}".format(n)))
out(len(f"{n}"))
out(len(f"{(n, m)}"))
out(len(f"{Shape(n)}"))
out(f"{n}" == "3")
out("3" == f"{n}")
out(f"{n}".startswith("3"))
out(f"{n}" in "345")
out(f"{n}" + "x" == "3x")
out(bool(f"{n}"))
out(int(f"{n}"))
out({"1": 1}.get(f"{m}", 9))
out(len("".join(map(str, [n, m]))))
out(len(json.dumps([n], default=lambda _: "long")))
out(hash(n))
out(len({n, m}))
out({3: 1}.get(n, 2))
out([1, 3].count(n))
out(sorted([n, 2])[0])
out(hasattr(n, "bit_length"))
out(getattr(n, "real", 9))
out(type(True if n else 2) is bool)
out(isinstance(True if n else 2, bool))
out(list(map(type, [n]))[0] is int)
out(list(map(isinstance, [n], [int]))[0])
out(n.__class__ is int)
out(next(typed(n)))
out(lenient([n]))
out(attempt(lambda: n))
LOG.append(n) ;; out(lenient(LOG))
out(copy.deepcopy([n])[0])
out(square(n))
TOTAL = 5 ;; out(eval("TOTAL"))
x = 1 ;; out("x" in locals())
for i in range(n): out(count_up())
for i in range(n): out(remembers())
for i in range(n): once(1)
if n: log_once(1) ;; log_once(1) ;; out(len(LOG))
xs = [None] ;; if n: xs[0] = 1 ;; out(next(missing(xs)))
if n: noted(1) ;; out(noted(2))
for i in range(n): out(Numbered().k)
if n: Static.bump() ;; out(Static.count)
s = Slotted(0) ;; if n: s.x = 1 ;; out(s.x)
b = Box(k=0) ;; if n: vars(b)["k"] = 1 ;; out(b.k)
b = Box(k=0) ;; if n: delattr(b, "k") ;; out(hasattr(b, "k"))
b = Box(k=0) ;; if n: object.__setattr__(b, "k", 1) ;; out(b.k)
b = Box(k=0) ;; if n: b.__init__(k=1) ;; out(b.k)
c = Cursor(1) ;; if n: c.__init__(2) ;; out(c.at)
c = Cached() ;; if n: c.twice ;; c.k = 5 ;; out(c.twice)
c = Ticker(0) ;; if n: operator.attrgetter("another")(c) ;; out(c())
c = Ticker(0) ;; if n: "{0.another}".format(c) ;; out(c())
c = Ticker(0) ;; if n: getattr(c, "another") ;; out(c())
z = Lazy() ;; if n: z.anything ;; out(len(z.asked))
z = Nosy() ;; if n: len(z) ;; out(z.count)
z = Nosy() ;; if n: z + 1 ;; out(z.count)
z = Nosy() ;; if n: z += 1 ;; out(z.count)
z = Nosy() ;; if n: -z ;; out(z.count)
z = Nosy() ;; if n: x = 1 if z else 2 ;; out(z.count)
z = Nosy() ;; if n: [z] == [1] ;; out(z.count)
z = Nosy() ;; if n: [z].count(1) ;; out(z.count)
z = Nosy() ;; if n: sorted(k for k in [z, z]) ;; out(z.count)
z = Nosy() ;; if n: {z: 1} ;; out(z.count)
z = Nosy() ;; if n: 1 in z ;; out(z.count)
z = Nosy() ;; out(n in z) ;; out(z.count)
z = Nosy() ;; if n: [*z] ;; out(z.count)
z = Nosy() ;; if n: f"{z}" ;; out(z.count)
z = Nosy() ;; if n: SIZES[z] ;; out(z.count)
z = Nosy() ;; if n: [0].insert(z, 1) ;; out(z.count)
z = Nosy() ;; if n: [0] * z ;; out(z.count)
z = Nosy() ;; x = z if n else 1 ;; out(z.count)
xs = [0] ;; def f(*a, **k): k["x"][0] += 1 ;; for i in range(n): f(x=xs) ;; out(xs[0])
xs = [1, 2] ;; push = xs.reverse ;; if n: push() ;; out(xs[0])
xs = [1, 2] ;; if n: functools.partial(list.reverse, xs)() ;; out(xs[0])
xs = [1, 2] ;; if n: xs.__setitem__(0, 5) ;; out(xs[0])
t = ([1],) ;; if n: t[0][0] = 4 ;; out(t[0][0])
xs = [[0]] * 2 ;; if n: xs[0][0] = 4 ;; out(xs[1][0])
xs = [[0]] ;; if n: xs[:][0][0] = 4 ;; out(xs[0][0])
xs = [[0]] ;; if n: copy.copy(xs)[0][0] = 4 ;; out(xs[0][0])
xs = [0] ;; if n: max([xs])[0] = 4 ;; out(xs[0])
xs = [0] ;; if n: sum([], xs)[0] = 4 ;; out(xs[0])
s = {1} ;; if n: Box(s=s).s.add(2) ;; out(len(s))
s = {1} ;; if n: {0: s}.get(0).add(2) ;; out(len(s))
a = np.zeros((2, 2), int) ;; for i in range(n): ;;> for row in a: row += 1 ;; out(a[0, 0])
a = np.zeros(2, int) ;; if n: a.T[0] = 1 ;; out(a[0])
a = np.zeros(2, int) ;; if n: np.array(a, None, copy=None)[0] = 1 ;; out(a[0])
a = np.zeros(4, int) ;; if n: a.shape = 2, 2 ;; out(len(a))
a = np.zeros(2, int) ;; if n: np.random.default_rng(0).permuted(TABLE[1:3], out=a) ;; out(a[0])
a = np.zeros(2, int) ;; if n: list(map(np.add, [a], [1], [a])) ;; out(a[0])
a = np.zeros(2, int) ;; if n: memoryview(a)[0] = 1 ;; out(a[0])
a = np.zeros(2, bool) ;; a[0] = n ;; out(int(a[0]))
a = np.ones(2, int) ;; if n: np.concatenate([[3], [4]], 0, a) ;; out(a[0])
a = np.ones(2, int) ;; if n: TABLE.take([2, 3], 0, a) ;; out(a[0])
a = np.ones(2, int) ;; if n: TABLE[:2].dot(np.eye(2, dtype=int), a) ;; out(a[0])
a = np.ones(2, int) ;; if n: np.ones((2, 2), int).argmax(0, a) ;; out(a[0])
d = {0: 1} ;; v = d.values() ;; if n: d[0] = 2 ;; out(sum(v))
d = {0: 1} ;; v = types.MappingProxyType(d) ;; if n: d[0] = 2 ;; out(v[0])
xs = [1, 2] ;; it = iter(xs) ;; if n: xs[0] = 5 ;; out(next(it))
xs = [1, 2] ;; g = (x for x in xs) ;; for i in range(n): xs[0] += 1 ;; out(next(g))
k = 0 ;; g = (k for _ in range(2)) ;; if n: k = 3 ;; out(next(g))
g = multiples(1) ;; if n: g.close() ;; out(next(g, 9))
g = multiples(1) ;; if n: g.send(None) ;; out(next(g, 9))
a, b = itertools.tee(range(3)) ;; if n: next(a) ;; out(next(a))
a, b = itertools.tee(range(9)) ;; for k in a: ;;> if k == n: break ;; out(next(a))
it = iter(range(9)) ;; for k in itertools.islice(it, 8): ;;> if k == n: break ;; out(next(it, 9))
it = iter(range(9)) ;; for k in enumerate(iterable=it): ;;> if k[0] == n: break ;; out(next(it, 9))
it = iter(range(9)) ;; for k in (j for j in it): ;;> if k == n: break ;; out(next(it, 9))
it = iter(range(9)) ;; while next(it) < 3: ;;> if n: continue ;; out(next(it))
it = iter(range(9)) ;; out(0 < n < next(it)) ;; out(next(it))
it = iter(range(9)) ;; for k in it: ;;> if k == n: continue ;;> if k > 3: break ;; out(next(it))
it = iter(range(9)) ;; out(any(map(lambda k: k == n, it))) ;; out(next(it, 9))
it = iter(range(9)) ;; out(functools.partial(any, (k == n for k in it))()) ;; out(next(it, 9))
it = iter(range(9)) ;; for i, k in zip(range(n), it): out(k) ;; out(next(it))
xs = [1, 2, 3] ;; for x in xs: ;;> if x == n: break ;;> xs[2] = 0 ;;> out(x)
xs = [1, 2, 3] ;; for x in xs: ;;> if n: xs.reverse() ;;> out(x)
for i in range(n): pass ;; out(i if n else 0)
i = 7 ;; for i in range(n): pass ;; out(i)
x = 0 ;; for i in range(n): ;;> out(x is None) ;;> x = None
fs = [None] ;; for i in range(n): fs[0] = lambda: i ;; out(fs[0]() if n else 0)
def f(seen=[0]): ;;> seen[0] += 1 ;;> return seen[0] ;; for i in range(n): out(f())
def f(): pass ;; f.k = 0 ;; for i in range(n): f.k += 1 ;; out(f.k)
Static.count = 0 ;; for i in range(n): Static().count += 1 ;; out(Static.count)
x = "a" if n else "b" ;; out(x == "a")
x = 1 if n else 1.0 ;; out(isinstance(x, int))
x = 1 if n else True ;; out(len(str(x)))
x = Step.ONE if n else 1 ;; out(x is Step.ONE)
x = Step.ONE if n else 1 ;; out(isinstance(x, Step))
x = (1, 2) if n else Pair(1, 2) ;; out(isinstance(x, Pair))
x = {1: 0} if n else {True: 0} ;; out(len(str(x)))
out(Color.RED == n)
out(Shape(n) == Shape(3))
out(Pair(n) == (3, 7))
out((n, 1) < (3, 2))
out({0: n} == {0: 3})
out(slice(n) == slice(3))
out(n in "345".encode())
out(n in (k for k in range(3)))
out(int(round(n)))
out(len(hex(n)))
out(len(bytes(n)))
out(len(str(ValueError(n))))
out(len(str(range(9)[n:])))
out(len(f"{1:{n}}"))
out(len("%d" % (n,)))
out(len(repr(Box(k=n))))
out(len(str(n > 1)))
out(callable(n))
out(isinstance(f"{n}", str))
out(list(range(n)) == [])
out(sum(range(n)))
out(max(range(n), default=0))
out(len(dir(n)))
out(math.isqrt(n))
out(abs(-n) + pow(n, 2) + operator.index(n))
try: out(6 // n) ;; except ZeroDivisionError: out(1)
with contextlib.ExitStack() as stack: ;;> if n: stack.callback(out, 1)
for i in range(n): ;;> if i == m: break ;; else: out(9)
"""


def bodies(table):
    def line(text):
        words = text.lstrip(">")
        return "    " * (len(text) - len(words)) + words.strip()

    return ["\n".join(map(line, row.split(";;"))) for row in table.strip().splitlines()]
