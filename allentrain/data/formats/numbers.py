"""Numbers as spreadsheets and people write them."""

import math
import re

import torch

from allentrain.common.checks import DataError
from allentrain.common.file_utils import check_decoded

_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_PERCENTAGE = re.compile(r"[-+]?\d+([.,]\d+)?\s?%")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_number(text: str) -> float:
    """With a decimal point or a decimal comma. 21% is 0.21, as a workbook has it."""
    text = check_decoded(text).strip()
    if _PERCENTAGE.fullmatch(text):
        return read_number(text.removesuffix("%")) / 100
    if _THOUSANDS.fullmatch(text):
        point = text.replace(",", ".")
        whole = text.replace(",", "")
        raise DataError(f"{text} could be {point} or {whole}. Write it as one of those.")
    try:
        number = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        number = math.nan
    if not abs(number) <= torch.finfo(torch.float32).max:
        raise DataError(f"a number such as 1234.5 is needed here, not {text[:40]!r}.")
    return number
