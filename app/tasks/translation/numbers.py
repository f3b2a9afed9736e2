"""Whether a translation has its source's numbers, in one of the forms in which translators write them."""

import re
from collections import Counter

_NUMBER = re.compile(r"\d{1,3}(?:[,.'’\s]\d{3})+(?!\d)|\d+")
_DECIMAL = re.compile(r"(?<![\d.,])(\d+)[.,](\d+)(?![.,]?\d)")
_ZEROS = re.compile(r"(?<=\d)(?:[:h]00|[.,]00?)(?!\d)")  # as in 9:00 and 5.00
_AS_A_WORD = 12  # up to here, a number may be spelled out
_CLOCK = re.compile(r"\b(\d{1,2})(?:[:.]\d\d)? ?([ap])\.?m\b", re.IGNORECASE)
_DECADE = re.compile(r"\b(\d{3}0)'?s\b")
_TENTHS = re.compile(r"\d[.,](\d)0(?!\d)")
_CENTURY = re.compile(r"\b([12]?\d)(?:st|nd|rd|th)\b")
_MEASURE = re.compile(r"(?<![\d.,])(\d[\d,]{0,12})[ -](feet|foot|yard|mile|pound|inch)")
_METRIC = {"feet": 0.3048, "foot": 0.3048, "yard": 0.9144, "mile": 1.609, "pound": 0.4536, "inch": 2.54}
_ROMAN = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")


def changes_numbers(source: str, output: str) -> bool:
    given, returned = _numbers(source), _numbers(output)
    lost, gained = {number for number in given if number not in returned}, set(returned - given)
    for number, lowest, highest in _equivalents(source):
        if number in lost and (found := {each for each in returned if lowest <= each <= highest}):
            lost, gained = lost - {number}, gained - found
    for number, lowest, highest in _equivalents(output):  # into English, they are made the other way
        if number in returned and (found := {each for each in lost if lowest <= each <= highest}):
            lost, gained = lost - found, gained - {number}
    for number in map(int, _CENTURY.findall(source)):
        if re.search(rf"\b{'X' * (number // 10)}{_ROMAN[number % 10]}(?![A-Z])", output):
            lost.discard(number)
    if any(number > _AS_A_WORD for number in lost) or (lost and gained):
        return True
    return _changes_decimals(source, output)


def _changes_decimals(source: str, output: str) -> bool:
    """0.05, 0.5 and 5 have the same parts. A fraction may become words, as in "an hour and a half"."""
    digits = re.sub(r"\d", lambda found: str(int(found[0])), output)
    times = " ".join(found[0] for found in _CLOCK.finditer(source))
    for whole, fraction in _DECIMAL.findall(source):
        if (fraction := fraction.rstrip("0")) and (whole == "0" or len(fraction) < 3) and fraction.isascii():
            is_kept = re.search(rf"(?<!\d)0*{int(whole)}\D{{1,3}}{fraction}0*(?!\d)", digits)
            if not (is_kept or f"{whole}.{fraction}" in times) and re.search(
                rf"(?<!\d)(?:{int(whole)})?0*{int(fraction)}0*(?!\d)", digits
            ):
                return True
    return False


def _numbers(text: str) -> Counter[int]:
    """Separators differ between languages, so thousands are joined and the parts of a decimal count apart."""
    return Counter(int(re.sub(r"\D", "", found)) for found in _NUMBER.findall(_ZEROS.sub("", text)))


def _equivalents(source: str) -> list[tuple[int, float, float]]:
    """For a number, a range that stands for it: the 24-hour clock, a short decade, 0.5 for 0.50, metric units."""
    ranges: list[tuple[int, float, float]] = []
    for digits, half in _CLOCK.findall(source):
        hour = int(digits) % 12 + 12 * (half.lower() == "p")
        ranges.append((int(digits), hour, hour))
    ranges += [(year, year % 100, year % 100) for year in map(int, _DECADE.findall(source))]
    ranges += [(10 * tenths, tenths, tenths) for tenths in map(int, _TENTHS.findall(source))]
    for digits, unit in _MEASURE.findall(source):
        amount = int(digits.replace(",", ""))
        ranges.append((amount, amount * _METRIC[unit] * 0.95 - 1, amount * _METRIC[unit] * 1.05 + 0.5))
    return ranges
