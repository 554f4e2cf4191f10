"""Sequences as a front end gives them, for tests of single passes."""

from codegen.diag import Report
from codegen.driver.inputs import read_file


def read_sequence(path):
    (declared,) = read_file(path, Report()).entries
    return declared.read()
