"""Seeded changes to sound inputs: to their text, their bytes, or the data that they hold."""

import copy

PIECES = [
    *"\n\r\t :-,[]{}#&*!|>'\"%@`?\\/.=;$()~+_e0",
    *"\0\x1a\x7f\x85\u00a0\u00b2\u0663\u0130\u200b\u2028\u201c\u201d\u3000\ufeff\uff11\U0001f600",
    *[
        "---",
        "\n---\n",
        "\n...\n",
        "%YAML 1.1\n",
        "%TAG ! x\n",
        "<<: ",
        "<<",
        "&a ",
        "*a",
        "? ",
        "- ",
        ": ",
        "|\n",
        ">-",
    ],
    *["!!int ", "!!float ", "!!binary ", "!!null ", "!!set ", "!<%ff> ", "\\ud800", "\\U00110000", "\\x00", "\\u0000"],
    *["${{ matrix.a }}", "${{ matrix.", "{{", "}}", "{{ .Values.x }}", "$(", "**", "**/", "*?", "[a-", "[!", "[z-a]"],
    *["-1", "0x", "0o8", "1e999", "1e-999", ".inf", ".nan", "NaN", "null", "true", "Gi", "d", "Z", "+24:00", "List"],
    *[
        "9" * 12,
        "9" * 19,
        "9" * 20,
        "9" * 400,
        "9" * 5000,
        "0x" + "f" * 5000,
        "0001-01-01",
        "9999-12-31T23:59:59-23:00",
    ],
]
VALUES = [
    *[None, True, False, 0, -1, 1, 2, 10_000, 2**31, 2**63, 2**64, -(2**63), 10**30, 0.5, -0.0, 1e308, 1e-320],
    *["", " ", "x", "a" * 64, "a" * 300, "0", "-1", "1e3", "500m", "1.5Gi", "999999999d", "Ready", "List", "main"],
    *[[], {}, [None], [[]], [{}], ["x"], [1], {"": ""}, {"x": None}, {"name": None}, {"$patch": "delete"}, {"a": [1]}],
]
_ENCODINGS = ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1"]


def changed_text(text, dice):
    """The text with a few parts put in, taken out, swapped or repeated. Long runs show what is worse than linear."""
    for _ in range(dice.choice([1, 1, 2, 3, 6])):
        start = dice.randint(0, len(text))
        end = min(len(text), start + dice.choice([0, 0, 1, 1, 3, 12, 60]))
        part, piece = text[start:end], dice.choice(PIECES)
        unit = dice.choice([part, piece, piece + dice.choice(PIECES)])
        run = unit * min(dice.choice([3, 30, 150, 20_000]), 60_000 // (len(unit) or 1))
        other = text[(at := dice.randint(0, len(text))) : at + 40]
        text = text[:start] + dice.choice([piece, piece, piece, "", part.upper(), other, run]) + text[end:]
    return text


def changed_bytes(text, dice):
    """The changed text, now and then in another encoding, cut short or with a wrong byte."""
    data = changed_text(text, dice).encode(dice.choice(_ENCODINGS) if dice.random() < 0.1 else "utf-8", "replace")
    at = dice.randint(0, len(data))
    return dice.choice([data] * 8 + [data[:at], data[:at] + dice.randbytes(1) + data[at + 1 :]])


def changed_data(value, dice, donors=()):
    """A copy of plain data with a few values replaced, dropped or added. `donors` lend theirs."""
    holder = [copy.deepcopy(value)]
    for _ in range(dice.choice([1, 1, 1, 2, 4])):
        parent, key = dice.choice(_places(holder))
        lender, lent = dice.choice(_places([dice.choice([value, *donors])]))
        old, how = parent[key], dice.randrange(8)
        if how == 0 and parent is not holder:
            del parent[key]
        elif how == 1 and isinstance(parent, dict):
            parent[str(lent)] = copy.deepcopy(lender[lent])
        elif how == 2:
            parent[key] = dice.choice([[old], {"x": old}, copy.deepcopy(lender[lent])])
        elif how == 3 and isinstance(parent, dict):
            parent[changed_text(key, dice)] = parent.pop(key)
        elif how in (4, 5) and isinstance(old, str):
            parent[key] = changed_text(old, dice)
        else:
            parent[key] = copy.deepcopy(dice.choice(VALUES))
    return holder[0]


def _places(value):
    """Each list or map in a value, with each of its keys."""
    keys = value.keys() if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in ((value, key), *_places(value[key]))]
