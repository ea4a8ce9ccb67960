"""Evaluates the CEL expressions by which DeviceClasses and claims select devices.

The language is the library's. This adds Kubernetes' variable `device` with its quantities and versions, and a bound on
the cost, since teams write these expressions. Results are cached by the properties that an expression names, so
thousands of devices that differ only in their UUIDs cost one evaluation.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import orjson

from reconciler.model.claims import DeviceRequest
from reconciler.model.devices import CAPACITY, DeviceProfile, Property, full_name
from reconciler.model.quantities import UNIT, parse_quantity

MAX_LENGTH = 10 * 1024
"""The longest expression that Kubernetes takes."""
_MAX_COST = 250_000
_COST_OF_A_PATTERN = 2000
"""What compiling a regular expression counts for, where one character of an expression counts for 1."""
_MOST_PROPERTIES = 32
"""How many attributes and capacities Kubernetes lets a device have."""
_MOST_ROUNDS = 10_000
"""After how many rounds of all its loops together the library ends an evaluation."""

_WORD = re.compile(r"\w+")
_CALL = r"(?:\s|//[^\n]*\n)*+\("
"""What follows the name of a function that is called. A comment may come before the bracket."""
_BINDING = re.compile(rf"\b(bind|optMap|optFlatMap|all|exists|exists_one|map|filter){_CALL}[\s(]*(\w*)")
_GROWING = re.compile(rf"\b(replace|join|format){_CALL}")
_PATTERN = re.compile(rf"\bmatches{_CALL}")
_LONG_REPEAT = re.compile(r"\{[\d,]*\d{3}[\d,]*\}")
_NAMED_READ = re.compile(
    rf"""device\.(driver|allowMultipleAllocations|(attributes|capacity)\[['"][\w.-]*['"]\]\.\??\w++(?!{_CALL}))"""
)
_DOMAIN = re.compile(r"""\b(attributes|capacity)\s*\[\s*["']([^"']*)["']\s*\]""")
_ASKS_FOR_DOMAIN = re.compile(r"\bin\s+device\.(attributes|capacity)\b(?!\s*\[)")
_SEMVER = re.compile(r"(0|[1-9]\d{0,18})\.(0|[1-9]\d{0,18})\.(0|[1-9]\d{0,18})(?:-([\w.-]+))?(?:\+[\w.-]+)?", re.ASCII)

_Boxed = dict[str, str]
"""A quantity or a version as CEL holds it: a map from that word to a text, which is the same for equal values."""


class BadSelector(ValueError):
    """An expression cannot be evaluated. The message says why, as a clause."""


def selects(expression: str, device: DeviceProfile) -> bool:
    """Whether the device meets the expression. Raises BadSelector."""
    seen = tuple([each for each in device.properties if _reads(expression, each[0])])
    result = _result(expression, device.driver, seen, device.shareable)
    if isinstance(result, str):
        raise BadSelector(result)
    return result


def serves(profile: DeviceProfile, request: DeviceRequest) -> bool:
    """Whether a device is of a request's class, is large enough and meets its selectors. Raises BadSelector."""
    if request.device_class not in profile.classes:
        return False
    has = {name: text for name, kind, text in profile.properties if kind == CAPACITY}
    needs = ((has.get(full_name(name, profile.driver), '"0"'), least) for name, least in request.capacity)
    is_large_enough = all(parse_quantity(orjson.loads(text)) >= least for text, least in needs)
    return is_large_enough and all(selects(expression, profile) for expression in request.selectors)


def check(expression: str) -> None:
    """Raises BadSelector if the expression could be evaluated for no device at all."""
    if isinstance(program := _program(expression), str):
        raise BadSelector(program)


def names_property(expression: str, name: str) -> bool:
    """Whether an expression has the name of a property as a word. Its domain is not looked at."""
    return name.rpartition("/")[2] in _WORD.findall(expression)


@lru_cache(maxsize=65536)
def _reads(expression: str, name: str) -> bool:
    """Whether the result may depend on the property with this full name."""
    return name.rpartition("/")[2] in expression or _reads_any(expression)


@lru_cache(maxsize=4096)
def _reads_any(expression: str) -> bool:
    """Whether an expression can reach properties without naming them, as in a loop or through a variable."""
    return "device" in _NAMED_READ.sub("", expression)


@lru_cache(maxsize=65536)
def _result(expression: str, driver: str, properties: tuple[Property, ...], shareable: bool) -> bool | str:
    """The expression's value, or why it has none."""
    program = _program(expression)
    if isinstance(program, str):
        return program
    device: dict[str, Any] = {"driver": driver, "attributes": {}, "capacity": {}, "allowMultipleAllocations": shareable}
    # In Kubernetes, a domain that the device lacks reads as an empty map, and yet is not `in` its attributes.
    if not _ASKS_FOR_DOMAIN.search(expression):
        for part, domain in _DOMAIN.findall(expression):
            device[part][domain] = {}
    try:
        for name, sort, text in properties:
            domain, _, field = name.rpartition("/")
            device["capacity" if sort == CAPACITY else "attributes"].setdefault(domain, {})[field] = _value(sort, text)
        result = program.eval(data={"device": device})
        value = result.value() if result.type().name() in ("BOOL", "ERROR") else None
    except (RuntimeError, TypeError, ValueError) as error:
        return f"it fails for a device of driver {driver}: {_cause(error)}"
    if isinstance(value, bool):
        return value
    return f"it fails for a device of driver {driver}: {_cause(value)}" if value else "it gives neither true nor false"


def _value(kind: str, text: str) -> object:
    value = orjson.loads(text)
    return _quantity(value) if kind == CAPACITY else _semver(value) if kind == "version" else value


@lru_cache(maxsize=4096)
def _program(expression: str) -> Any:
    """The compiled expression, or a text that says why there is none."""
    if len(expression) > MAX_LENGTH:
        return f"it is longer than the {MAX_LENGTH:,} characters that Kubernetes allows"
    if growing := _GROWING.search(expression):
        return f"it calls {growing[1]}, whose cost has no bound"
    if _cost(expression) > _MAX_COST:
        return "it could take too long to evaluate. Use fewer loops, bindings and patterns"
    try:
        return _environment().compile(expression)
    except (RuntimeError, TypeError) as error:
        return f"it is not valid CEL: {_cause(error)}"


def _cost(text: str) -> int:
    """An upper bound on the work of one evaluation, from the text alone.

    A value can grow only by as many times as a variable that holds it is used, and a loop repeats what is within it.
    """
    uses, cost, rounds = Counter(_WORD.findall(text)), len(text), 1
    if patterns := len(_PATTERN.findall(text)):
        cost += patterns * (_MAX_COST if _LONG_REPEAT.search(text) else _COST_OF_A_PATTERN)
    longest = max(_MOST_PROPERTIES, len(text) if "split" in text or "+" in text else text.count(",") + 1)
    for macro, variable in _BINDING.findall(text):
        if macro in ("bind", "optMap", "optFlatMap", "map") or "+" in text:
            cost *= max(1, uses[variable] - 1) if variable else len(text)
        if macro not in ("bind", "optMap", "optFlatMap"):
            rounds *= longest
    return cost * min(rounds, _MOST_ROUNDS)


def _cause(error: object) -> str:
    """The first line of one of the library's messages, without its status codes."""
    line = str(error).partition("\n")[0]
    return re.sub(r"^(?:[A-Z_]+: )+(?:<input>:[\d:-]+ )?(?:ValueError: )?| \[[A-Z_]+\]$", "", line)[:160]


@cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    text, number, truth, boxed = cel.Type.STRING, cel.Type.INT, cel.Type.BOOL, cel.Type.Map(*[cel.Type.STRING] * 2)

    def declared(name: str, result: Any, call: Callable[..., object], *forms: list[Any], method: bool = True) -> Any:
        overloads = [cel.Overload(f"{name}{i}", result, form, method, call) for i, form in enumerate(forms)]
        return cel.FunctionDecl(name, overloads)

    functions = [
        declared("quantity", boxed, _quantity, [text], method=False),
        declared("semver", boxed, _semver, [text], [text, truth], method=False),
        declared("isQuantity", truth, lambda value: _parses(_quantity, value), [text], method=False),
        declared("isSemver", truth, lambda *given: _parses(_semver, *given), [text], [text, truth], method=False),
        declared("compareTo", number, _compare, [boxed, boxed]),
        declared("isGreaterThan", truth, lambda a, b: _compare(a, b) > 0, [boxed, boxed]),
        declared("isLessThan", truth, lambda a, b: _compare(a, b) < 0, [boxed, boxed]),
        declared("add", boxed, lambda a, b: _boxed(_amount(a) + _amount(b)), [boxed, boxed], [boxed, number]),
        declared("sub", boxed, lambda a, b: _boxed(_amount(a) - _amount(b)), [boxed, boxed], [boxed, number]),
        declared("sign", number, lambda a: _compare(a, _boxed(0)), [boxed]),
        declared("isInteger", truth, lambda a: _amount(a) % UNIT == 0, [boxed]),
        declared("asInteger", number, _as_integer, [boxed]),
        declared("asApproximateFloat", cel.Type.DOUBLE, lambda a: _amount(a) / UNIT, [boxed]),
        declared("major", number, lambda a: _precedence(a)[0], [boxed]),
        declared("minor", number, lambda a: _precedence(a)[1], [boxed]),
        declared("patch", number, lambda a: _precedence(a)[2], [boxed]),
    ]
    extensions = [ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    return cel.NewEnv(variables={"device": cel.Type.DYN}, extensions=extensions, functions=functions)


def _parses(parse: Callable[..., object], *given: object) -> bool:
    try:
        parse(*given)
    except ValueError:
        return False
    return True


def _quantity(text: str) -> _Boxed:
    return _boxed(parse_quantity(text))


def _boxed(thousandths: int) -> _Boxed:
    return {"quantity": str(thousandths)}


def _amount(value: _Boxed | int) -> int:
    """The thousandths in a quantity, or in a whole number."""
    if isinstance(value, int):
        return value * UNIT
    if "quantity" not in value:
        raise ValueError("a quantity is used with something that is none")
    return int(value["quantity"])


def _as_integer(value: _Boxed) -> int:
    whole, rest = divmod(_amount(value), UNIT)
    if rest or abs(whole) >= 2**63:
        raise ValueError("the quantity is not a whole number of 64 bits")
    return whole


def _semver(text: str, normalize: bool = False) -> _Boxed:
    """A version without its build, which does not count in comparisons. `normalize` also takes the likes of `v1.02`."""
    if normalize and (short := re.fullmatch(r"v?(\d+)(?:\.(\d+))?(?:\.(\d+))?(.*)", text)):
        text = ".".join(str(int(part or 0)) for part in short.groups()[:3]) + short[4]
    if not _SEMVER.fullmatch(text):
        raise ValueError(f'"{text[:40]}" is not a version. Write it like 8.0.0')
    return {"version": text.partition("+")[0]}


def _precedence(value: _Boxed) -> tuple[Any, ...]:
    """The sort key of a version. A pre-release comes before its release, and in it numbers come before words."""
    match = _SEMVER.fullmatch(str(value.get("version")))
    if match is None:
        raise ValueError("a version is used with something that is none")
    early = [(0, int(part), "") if part.isdecimal() else (1, 0, part) for part in (match[4] or "").split(".")]
    return int(match[1]), int(match[2]), int(match[3]), not match[4], early


def _compare(first: _Boxed, second: _Boxed) -> int:
    key: Callable[[_Boxed], Any] = _precedence if "version" in first else _amount
    return int(key(first) > key(second)) - int(key(first) < key(second))
