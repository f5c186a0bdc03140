"""A small table that compiles every kernel of the CSV parser."""

from soop.tables.csv_parser import parse_rows


def csv() -> None:
    parse_rows(b"a,b\n1,2\n", ",")


STEPS = [csv]
