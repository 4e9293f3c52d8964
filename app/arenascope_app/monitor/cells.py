"""Numbers, flags, times and text in a cell, whichever locale a spreadsheet wrote them in.

Every reader raises ValueError with a phrase that follows the cell's text in a message.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import dateutil.parser

_BLANKS = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_FLAGS = {
    **dict.fromkeys(("true", "1", "yes", "y", "t", "wahr", "vrai", "verdadero", "vero", "waar"), True),
    **dict.fromkeys(("false", "0", "no", "n", "f", "falsch", "faux", "falso", "onwaar"), False),
}
_LARGEST = 1 << 53  # a history holds its numbers as doubles

_AS_WE_WRITE = re.compile(r"[0-9]{1,15}(?:\.[0-9]{1,15})?")  # read directly: a file may have millions
_NUMBER = re.compile(r"\+?(?P<digits>[0-9.,]{1,40})(?:e(?P<exponent>[+-]?[0-9]{1,3}))?", re.I)
_SPACED_GROUP = re.compile(r"(?<=[0-9])[ '’_](?=[0-9]{3}(?![0-9]))")
_GROUPS = re.compile(r"[1-9][0-9]{0,2}(?:([.,])(?:[0-9]{2,3}\1)*[0-9]{3})")

_DAY_AND_MONTH = re.compile(r"([0-9]{1,2})[/-]([0-9]{1,2})[/-][0-9]{2}")
_DOTTED = re.compile(r"[0-9]{1,2}\.")  # 31.1.2026 has the day first everywhere
_NO_YEAR = datetime(9999, 1, 1)  # the parser takes from this what a cell leaves out
_SERIAL_DAY_ZERO = datetime(1899, 12, 30, tzinfo=UTC)

# A spreadsheet that splits at another separator than ours starts cells in the middle of our text too.
_FORMULA_START = r"""[=+\-@'＝＋－＠]"""
_NEEDS_GUARD = re.compile(rf"^(?=\s|{_FORMULA_START})|(?<=[;\t\r\n])(?={_FORMULA_START})")
_GUARD = re.compile(rf"^'(?=\s|{_FORMULA_START})|(?<=[;\t\r\n])'(?={_FORMULA_START})")


class LostDigitsError(ValueError):
    """A spreadsheet rounded a whole number to show it in scientific notation."""


def guard(text: str) -> str:
    """Text that no spreadsheet takes for a formula. `unguard` gives back exactly the original."""
    return _NEEDS_GUARD.sub("'", text)


def unguard(cell: str) -> str:
    return _GUARD.sub("", cell)


def is_blank(cell: str) -> bool:
    return _plain(cell).casefold() in _BLANKS


def read_flag(cell: str) -> bool:
    try:
        return _FLAGS[_plain(cell).casefold()]
    except KeyError:
        raise ValueError("is neither true nor false") from None


def _plain(cell: str) -> str:
    """The cell without the wrappings that keep a number as text, and with ASCII digits and spaces."""
    text = unicodedata.normalize("NFKC", cell).strip(" \t\r\n\x00\u200b\ufeff").removeprefix("'")
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text


class Numbers:
    """Reads numbers in the style of a sample of cells from the same file: 1.234 alone could be either."""

    def __init__(self, sample: Iterable[str]) -> None:
        matches = (_NUMBER.fullmatch(_SPACED_GROUP.sub("", _plain(cell))) for cell in set(sample))
        written = [match["digits"] for match in matches if match]
        marks = {_evident_decimal_mark(digits) for digits in written} - {None}
        self._decimal_mark = marks.pop() if len(marks) == 1 else None
        self._has_bare_integers = any(digits.isdigit() for digits in written)

    def whole(self, cell: str) -> int:
        if _AS_WE_WRITE.fullmatch(cell) and "." not in cell:
            return int(cell)
        number = self._read(cell, is_whole=True)
        if number != number.to_integral_value():
            raise ValueError("is not a whole number")
        if int(number.as_tuple().exponent) > 0:
            raise LostDigitsError("has lost digits to scientific notation")
        return int(number)

    def real(self, cell: str) -> float:
        if self._decimal_mark == "." and _AS_WE_WRITE.fullmatch(cell):
            return float(cell)
        return float(self._read(cell, is_whole=False))

    def _read(self, cell: str, *, is_whole: bool) -> Decimal:
        match = _NUMBER.fullmatch(_SPACED_GROUP.sub("", _plain(cell)))
        if match is None:
            raise ValueError("is not a number from 0 up")
        digits, exponent = match["digits"], match["exponent"]
        mark = _evident_decimal_mark(digits)
        if mark is None and not digits.isdigit():
            used = "." if "." in digits else ","
            groups = not exponent and self._groups(digits, used, is_whole=is_whole)
            mark = _other(used) if groups else used
        integer, _, fraction = digits.partition(mark or ".")
        if _GROUPS.fullmatch(integer):
            integer = re.sub("[.,]", "", integer)
        if not (integer + fraction).isdigit():
            raise ValueError("is not a number from 0 up")
        number = Decimal(f"{integer or 0}.{fraction}e{exponent or 0}")
        if number > _LARGEST:
            raise ValueError("is too large")
        return number

    def _groups(self, digits: str, used: str, *, is_whole: bool) -> bool:
        """Whether the one mark in a number such as 1,024 separates thousands."""
        if self._decimal_mark:
            return used != self._decimal_mark
        if is_whole and digits.endswith("000") and not self._has_bare_integers:
            raise ValueError(
                f"could be {digits[:-4]} or {digits.replace(used, '')}; write it without the mark"
            )
        return is_whole


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _evident_decimal_mark(digits: str) -> str | None:
    marks = re.findall("[.,]", digits)
    if not marks or (len(marks) == 1 and _GROUPS.fullmatch(digits)):
        return None
    return _other(marks[0]) if _GROUPS.fullmatch(digits) else str(marks[-1])


class Times:
    """Reads times in the style of a sample. One without a zone is in UTC, which is what we write."""

    def __init__(self, sample: Iterable[str]) -> None:
        pairs = [match.groups() for cell in sample if (match := _DAY_AND_MONTH.match(_plain(cell)))]
        day_first, month_first = (any(int(pair[place]) > 12 for pair in pairs) for place in (0, 1))
        self._order_is_known = day_first != month_first
        self._day_first = day_first

    def read(self, cell: str) -> datetime:
        try:
            moment = self._read(cell)
            moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except OverflowError:
            raise ValueError("is not a time") from None
        if moment.year >= 9999:
            raise ValueError("is not a time")
        return moment

    def _read(self, cell: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(cell)
        text = re.sub("[年月]", "-", _plain(cell)).replace("日", "")
        if re.fullmatch(r"[0-9]{5}(?:[.,][0-9]+)?", text):
            return _SERIAL_DAY_ZERO + timedelta(days=float(text.replace(",", ".")))
        pair = _DAY_AND_MONTH.match(text)
        if pair and not self._order_is_known and int(pair[1]) != int(pair[2]):
            raise ValueError("could have the day or the month first")
        if len(re.findall(r"\w+", text)) >= 3:  # less is no whole date
            day_first = self._day_first if pair else bool(_DOTTED.match(text))
            with suppress(ValueError, ArithmeticError):
                return dateutil.parser.parse(text, default=_NO_YEAR, dayfirst=day_first, tzinfos=_offset)
        raise ValueError("is not a time")


def _offset(zone: str | None, seconds: int | None) -> int:
    """A zone's name alone is refused, as CST has several meanings."""
    if zone and seconds is None:
        raise ValueError(zone)
    return seconds or 0
