"""Reading tables, and encoding their columns as the arrays that a model takes."""

from pp_stonet.tables.files import read_table
from pp_stonet.tables.frames import as_frame
from pp_stonet.tables.inputs import InputEncoder
from pp_stonet.tables.preparation import Prepared, prepare
from pp_stonet.tables.target import TargetEncoder

__all__ = ["InputEncoder", "Prepared", "TargetEncoder", "as_frame", "prepare", "read_table"]
