"""Resolves YAML scalars as kubectl does.

kubectl follows neither YAML 1.1 nor 1.2, and then passes the result through JSON, so no library's resolver agrees with
it. A manifest must mean the same here as under `kubectl apply`.
"""

import base64
import math
import re
import struct
from decimal import Decimal

Scalar = str | int | float | bool | None

TAG_PREFIX = "tag:yaml.org,2002:"

_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(["y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"], True),
    **dict.fromkeys(["n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"], False),
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], math.nan),
    **dict.fromkeys([".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF"], math.inf),
    **dict.fromkeys(["-.inf", "-.Inf", "-.INF"], -math.inf),
}
_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO][0-7]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_STRAY_UNDERSCORE = re.compile(r"(?<![0-9])_|_(?![0-9])")
_TAGGED_TYPES: dict[str, tuple[type, ...]] = {
    TAG_PREFIX + "int": (int,),
    TAG_PREFIX + "float": (int, float),
    TAG_PREFIX + "bool": (bool,),
    TAG_PREFIX + "null": (type(None),),
}


class ScalarError(Exception):
    """A scalar that kubectl refuses. The message never holds the scalar."""


def resolve(text: str, tag: str | None, plain: bool) -> Scalar:
    """The scalar's YAML meaning. A tag that kubectl does not know leaves it text."""
    if tag is None:
        return _implicit(text) if plain else text
    if tag == TAG_PREFIX + "binary":
        try:
            return base64.b64decode(text.replace("\n", ""), validate=True).decode(errors="replace")
        except ValueError:
            raise ScalarError("a value tagged !!binary is not base64. Encode it, or remove the tag") from None
    if tag not in _TAGGED_TYPES:
        return text
    value = _implicit(text)
    if type(value) not in _TAGGED_TYPES[tag]:
        raise ScalarError(f"this value does not fit its tag !!{tag.removeprefix(TAG_PREFIX)}. Remove the tag")
    return value


def as_value(scalar: Scalar) -> Scalar:
    """The scalar after kubectl's trip through JSON.

    A number is then an integer exactly if it is whole and fits in 64 signed bits.
    """
    if type(scalar) is float:
        if not math.isfinite(scalar):
            raise ScalarError("Kubernetes has no infinite or NaN numbers. Give a finite one, or quote it as text")
        if scalar.is_integer() and abs(scalar) < 2**63:
            return int(Decimal(repr(scalar)))
    elif type(scalar) is int and scalar >= 2**63:
        return float(scalar)
    return scalar


def as_key(scalar: Scalar) -> str:
    """The text that a scalar becomes as a key, since JSON has no other keys."""
    if isinstance(scalar, str):
        return scalar
    if scalar is None:
        raise ScalarError("this key is empty or null. Name it, or put it in quotes")
    return _float_key(scalar) if isinstance(scalar, float) else str(scalar).lower()


def _implicit(text: str) -> Scalar:
    """The meaning of a scalar with no quotes and no tag."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or (text[0] == "." and _STRAY_UNDERSCORE.search(text)):
        return text
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, 8 if match["octal"] else 0)
        if -(2**63) <= integer < (2**63 if digits[0] == "+" else 2**64):
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return text


def _float_key(number: float) -> str:
    """The fewest digits that identify the number in single precision, with an exponent from a million up."""
    single = _single(number)
    if not math.isfinite(single):
        return str(single).replace("inf", ".inf").replace("nan", ".nan")
    candidates = (f"{single:.{places}e}" for places in range(9))
    shortest = next(text for text in candidates if _single(float(text)) == single)
    return f"{Decimal(shortest):f}" if -4 <= int(shortest.partition("e")[2]) < 6 else shortest


def _single(number: float) -> float:
    """The nearest number in single precision."""
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)
