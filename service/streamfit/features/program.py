"""A formula's arithmetic as a list of operations on registers, and the loop that turns fields into table rows.

NaN in a register means missing. A result that is not finite becomes infinity, and stays so to the end.
"""

import math
from typing import NamedTuple

import numpy as np

from streamfit.jit import Bytes, Floats, Ints, inner, kernel
from streamfit.limits import MAGNITUDE
from streamfit.model.layout import PREDICTION, REACH, SPREAD, TARGET, VALUES

ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, LOG, LOG1P, SQRT, EXP, ABS, SIN, COS, HOUR, WEEKDAY, MONTH = range(15)

# What a record turns out to be. PARTIAL lacks some features.
LABELLED, UNLABELLED, LABEL, PARTIAL, REJECTED = range(5)
# Faults, as code = kind + 4 * index.
NO_FIELDS, BAD_INPUT, BAD_OUTPUT = 1, 2, 3


class Program(NamedTuple):
    registers: Floats  # the inputs, then constants and results
    operations: Ints  # rows of (operation, left, right, result)
    outputs: Ints  # rows of (register, table cell), or (register, ~index) for a category's level
    bounds: Floats  # rows of (low, high), one for each input
    is_feature: Bytes  # for each input


@inner
def _month(seconds: float) -> float:
    # Count from 1 March 2000, so that a leap day ends its year and months repeat as 31 30 31 30 31.
    day = (math.floor(seconds / 86400) - 11017) % 146097
    year = (day - day // 1460 + day // 36524 - day // 146096) // 365
    day -= 365 * year + year // 4 - year // 100
    return float(((5 * day + 2) // 153 + 2) % 12 + 1)


@inner
def operate(operation: int, a: float, b: float) -> float:
    if abs(a) == np.inf or abs(b) == np.inf:
        return np.inf
    if a != a or b != b:
        return np.nan
    if operation == MULTIPLY:
        result = a * b
    elif operation == ADD:
        result = a + b
    elif operation == SUBTRACT:
        result = a - b
    elif operation == DIVIDE:
        result = a / b
    elif operation == POWER:
        result = a * a if b == 2 else np.power(a, b)
    elif operation == LOG:
        result = np.log(a)
    elif operation == LOG1P:
        result = np.log1p(a)
    elif operation == SQRT:
        result = np.sqrt(a)
    elif operation == EXP:
        result = np.exp(a)
    elif operation == ABS:
        result = abs(a)
    elif operation == SIN:
        result = np.sin(a)
    elif operation == COS:
        result = np.cos(a)
    elif operation == HOUR:
        result = math.floor(a / 3600) % 24
    elif operation == WEEKDAY:
        result = (math.floor(a / 86400) + 3) % 7
    else:
        result = _month(a)
    return result if np.isfinite(result) else np.inf


@inner
def _role(features: int, present: int, has_target: bool, has_id: bool) -> int:
    if present == features and (features or has_target or has_id):
        return LABELLED if has_target else UNLABELLED
    if present:
        return PARTIAL
    return LABEL if has_target and has_id else REJECTED


@kernel
def expand(
    program: Program, inputs: Floats, has_id: Bytes, roles: Bytes, table: Floats, levels: Floats, faults: Ints
) -> int:
    """Fill a table row and a role for each column of `inputs`. Returns how many rows have a fault.

    A role of LABEL or REJECTED that is already there stands.
    """
    registers, outputs, failed = program.registers, program.outputs, 0
    for i in range(len(table)):
        row, fault = table[i], 0
        for cell in range(VALUES):
            row[cell] = 0
        row[PREDICTION], row[REACH], row[SPREAD] = np.nan, np.nan, np.nan
        faults[i] = 0
        if roles[i] == REJECTED:
            continue
        features, present = 0, 0
        for j in range(len(inputs)):
            value = np.nan if roles[i] == LABEL and program.is_feature[j] else inputs[j, i]
            registers[j] = value
            if value < program.bounds[j, 0] or value > program.bounds[j, 1]:
                fault = BAD_INPUT + 4 * j
            if program.is_feature[j]:
                features += 1
                present += value == value
        for step in range(len(program.operations)):
            operation = program.operations[step]
            registers[operation[3]] = operate(operation[0], registers[operation[1]], registers[operation[2]])
        for j in range(len(outputs)):
            value = registers[np.uint64(outputs[j, 0])]
            if outputs[j, 1] >= 0:
                row[np.uint64(outputs[j, 1])] = value
            else:
                levels[i, ~outputs[j, 1]] = value + 0.0  # -0.0 is the level 0
            if abs(value) > MAGNITUDE and not fault:
                fault = BAD_OUTPUT + 4 * j
        has_target = row[TARGET] == row[TARGET]
        role = (
            _role(1, 0, has_target, has_id[i]) if roles[i] == LABEL else _role(features, present, has_target, has_id[i])
        )
        faults[i] = NO_FIELDS if role == REJECTED and not fault else fault
        roles[i] = REJECTED if faults[i] else role
        failed += faults[i] != 0
    return failed
