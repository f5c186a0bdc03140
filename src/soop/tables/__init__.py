"""Reading tables as people save them, and writing predictions back."""

from soop.tables.options import TableError, TableWarning
from soop.tables.reading import read_table

KERNEL_FAMILY = "the CSV parser"

__all__ = ["TableError", "TableWarning", "read_table"]
