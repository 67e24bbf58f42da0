"""A formula's arithmetic as instructions on registers, and the loops that run it on a batch."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from streamfit.features.operations import Opcode, operate
from streamfit.features.zones import local_time
from streamfit.limits import MAGNITUDE
from streamfit.model.rows import Rows
from streamfit.native.jit import Bytes, Flags, Floats, Ints, inner, kernel

BLOCK_ROWS = 64  # at a time, so that the loops vectorise and the registers stay in the cache
# The outputs of a `RowProgram`: these four, then the row's values, then its categories.
TARGET, WEIGHT, TIME, OFFSET, FIRST_VALUE = range(5)
# A row's fault is 0 if it has none, or this, or else 1 + the index of what is wrong among the inputs and then outputs.
NO_FIELDS = -1


class Role(IntEnum):
    """What a record turns out to be."""

    LABELLED = 0  # all the features, and the target
    UNLABELLED = 1
    LABEL = 2  # an id and the target
    PARTIAL = 3  # some of the features
    REJECTED = 4


class Program(NamedTuple):
    registers: Floats  # [register, row of a block]: the inputs, then constants and results
    instructions: Ints  # rows of (operation, left, right, result)
    outputs: Ints  # their registers
    zones: Floats  # the tables of zones.py


class RowProgram(NamedTuple):
    """The program that makes a row from a record, and what it asks of each input."""

    arithmetic: Program
    bounds: Floats  # rows of (low, high)
    is_feature: Bytes  # a row that lacks one is partial
    marks_a_row: Bytes  # a record that has one is no late label: the features, and the fields that lags are taken of
    features_present: Ints  # room to count those, for each row of a block
    marks_present: Ints

    def with_own_registers(self) -> "RowProgram":
        """To run while another thread does."""
        arithmetic = self.arithmetic._replace(registers=self.arithmetic.registers.copy())
        features, marks = np.empty((2, BLOCK_ROWS), np.int64)
        return self._replace(arithmetic=arithmetic, features_present=features, marks_present=marks)


@inner
def _run(program: Program, count: int) -> None:
    registers = program.registers
    for step in range(len(program.instructions)):
        instruction = program.instructions[step]
        operation = instruction[0]
        left, right, result = registers[instruction[1]], registers[instruction[2]], registers[instruction[3]]
        if operation == Opcode.LOCAL_TIME:
            for i in range(count):
                result[i] = local_time(program.zones, int(right[i]), left[i])
        else:
            for i in range(count):
                result[i] = operate(operation, left[i], right[i])


@inner
def _write_outputs(program: Program, first_output: int, into: Floats) -> None:
    for j in range(into.shape[1]):
        values = program.registers[program.outputs[first_output + j]]
        for i in range(len(into)):
            into[i, j] = values[i] + 0.0  # -0.0 is the level 0


@kernel
def _evaluate(program: Program, inputs: Floats, outputs: Floats) -> None:
    for first in range(0, len(outputs), BLOCK_ROWS):
        count = min(BLOCK_ROWS, len(outputs) - first)
        for j in range(len(inputs)):
            for i in range(count):
                program.registers[j, i] = inputs[j, first + i]
        _run(program, count)
        _write_outputs(program, 0, outputs[first : first + count])


def evaluate(program: Program, inputs: Floats) -> Floats:
    """From inputs[input, row] to outputs[row, output]. A result that is not finite, or too large, is missing."""
    outputs = np.empty((inputs.shape[1], len(program.outputs)))
    _evaluate(program, np.ascontiguousarray(inputs), outputs)
    outputs[np.abs(outputs) > MAGNITUDE] = np.nan
    return outputs


@inner
def _read_inputs(program: RowProgram, inputs: Floats, first: int, roles: Bytes, faults: Ints) -> None:
    features, marks = program.features_present, program.marks_present
    for i in range(len(roles)):
        features[i], marks[i], faults[i] = 0, 0, 0
    for j in range(len(inputs)):
        values, register = inputs[j, first:], program.arithmetic.registers[j]
        is_feature, is_mark = program.is_feature[j] > 0, program.marks_a_row[j] > 0
        low, high = program.bounds[j, 0], program.bounds[j, 1]
        for i in range(len(roles)):
            value = register[i] = np.nan if (roles[i] == Role.LABEL) & is_mark else values[i]
            faults[i] = 1 + j if (value < low) | (value > high) else faults[i]
            features[i] += (value == value) & is_feature
            marks[i] += (value == value) & is_mark


@inner
def _check_outputs(program: Program, inputs: int, faults: Ints) -> None:
    for j in range(len(program.outputs)):
        values = program.registers[program.outputs[j]]
        for i in range(len(faults)):
            faults[i] = 1 + inputs + j if (abs(values[i]) > MAGNITUDE) & (faults[i] == 0) else faults[i]


@inner
def _role(may_be_label: bool, is_marked: bool, features_missing: int, has_target: bool, has_id: bool) -> Role:
    if not is_marked and may_be_label and has_target and has_id:
        return Role.LABEL
    if features_missing:
        return Role.PARTIAL if is_marked else Role.REJECTED
    return Role.LABELLED if has_target else Role.UNLABELLED if is_marked or has_id else Role.REJECTED


@kernel
def expand(
    program: RowProgram, inputs: Floats, has_id: Flags, roles: Bytes, rows: Rows, categories: Floats, faults: Ints
) -> int:
    """Fill a row, its categories and its role for each column of `inputs`. Returns how many rows have a fault.

    A role of LABEL or REJECTED that is already there stands.
    """
    arithmetic, features, marks, failed = program.arithmetic, 0, 0, 0
    registers, outputs = arithmetic.registers, arithmetic.outputs
    for j in range(len(inputs)):
        features, marks = features + program.is_feature[j], marks + program.marks_a_row[j]
    for first in range(0, len(roles), BLOCK_ROWS):
        stop = min(first + BLOCK_ROWS, len(roles))
        _read_inputs(program, inputs, first, roles[first:stop], faults[first:stop])
        _run(arithmetic, stop - first)
        _check_outputs(arithmetic, len(inputs), faults[first:stop])
        _write_outputs(arithmetic, FIRST_VALUE, rows.values[first:stop])
        _write_outputs(arithmetic, FIRST_VALUE + rows.values.shape[1], categories[first:stop])
        targets, weights = registers[outputs[TARGET]], registers[outputs[WEIGHT]]
        times, offsets = registers[outputs[TIME]], registers[outputs[OFFSET]]
        for i in range(stop - first):
            at, row = first + i, rows.records[first + i]
            row.target, row.weight, row.time, row.offset_term = targets[i] + 0.0, weights[i], times[i], offsets[i]
            row.prediction = row.lower = row.upper = row.error_scale = np.nan
            if roles[at] == Role.REJECTED:
                faults[at] = 0
                continue
            is_label = roles[at] == Role.LABEL
            missing = 1 if is_label else features - program.features_present[i]
            role = _role(
                is_label or marks > 0, program.marks_present[i] > 0, missing, targets[i] == targets[i], has_id[at]
            )
            faults[at] = NO_FIELDS if role == Role.REJECTED and not faults[at] else faults[at]
            roles[at] = Role.REJECTED if faults[at] else role
            failed += faults[at] != 0
    return failed
