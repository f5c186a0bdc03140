"""The graph of a `ColumnEncoder`: from the user's columns to its codes, and from those to scaled numbers."""

from typing import Any

import numpy as np

from soop.columns.encoder import ColumnEncoder
from soop.columns.features import Features
from soop.columns.kinds import USED_KINDS
from soop.columns.scaling import Scaling
from soop.columns.spelling import listed
from soop.export.onnx.graph import NotExportableError, Outputs, Tensor, concat
from soop.export.onnx.inputs import Table
from soop.export.onnx.trees import Convert

_DAY_SECONDS = 86_400
_ERA_DAYS = 146_097  # in 400 years
_DAYS_FROM_MARCH_0, _DAYS_FROM_JANUARY_1 = 719_468, 719_162  # to 1970-01-01, from those dates of the years 0 and 1


def column_encoder(model: Any, table: Table, convert: Convert) -> Outputs:
    codes = encoded(model, table)
    return Outputs(codes if model.output == "codes" else scaled(model.scaling_, codes))


def encoded(encoder: ColumnEncoder, table: Table) -> Tensor:
    """Return the codes, as `ColumnEncoder.codes` does."""
    if names := [features.column.name for features in encoder.features_ if features.reads_spelling()]:
        raise NotExportableError(
            f"it reads the words or parts of {listed(names)}, which standard operators cannot split as soop does; "
            "search again with exportable=True (--exportable)"
        )
    positions = [position for position, column in enumerate(encoder.columns_) if column.kind in USED_KINDS]
    if encoder.summary_ is not None:
        firsts = np.unique(encoder.sources(), return_index=True)[1]
        for position, features, values in zip(
            positions, encoder.features_, encoder.summary_.percentiles.T[firsts], strict=True
        ):
            if features.column.kind != "category":
                table.suggest(position, values * (_DAY_SECONDS if features.column.kind == "date" else 1))
    return concat(_codes(*pair, table) for pair in zip(encoder.features_, positions, strict=True))


def _codes(features: Features, position: int, table: Table) -> Tensor:
    if features.column.kind == "category":
        return table.codes(position, features.terms)
    values = table.numbers(position, features.column.format).finite_or(np.nan)
    if features.column.kind == "number":
        return values
    parts = _date_parts(values)
    if unknown := [name for name in features.terms if name not in parts]:
        raise NotExportableError(f"there is no converter for the {unknown[0]} of a date")
    return concat(parts[name] for name in features.terms)


def _date_parts(seconds: Tensor) -> dict[str, Tensor]:
    """The Gregorian calendar by arithmetic. Years start in March, so that a leap day is the last of its year.

    See Hinnant, "chrono-Compatible Low-Level Date Algorithms".
    """
    microseconds = (seconds * 1e6).op("Round")
    hours = microseconds // 3600e6
    days = hours // 24
    era = (days + _DAYS_FROM_MARCH_0) // _ERA_DAYS
    day_of_era = days + _DAYS_FROM_MARCH_0 - era * _ERA_DAYS
    year_of_era = (day_of_era - day_of_era // 1460 + day_of_era // 36_524 - day_of_era // (_ERA_DAYS - 1)) // 365
    from_march = day_of_era - _days_in(year_of_era)
    month_from_march = (5 * from_march + 2) // 153
    is_next_year = (month_from_march >= 10).cast()
    year = 400 * era + year_of_era + is_next_year
    return {
        "time": microseconds / (_DAY_SECONDS * 1e6),
        "year": year,
        "month": month_from_march + 3 - 12 * is_next_year,
        "day": from_march - (153 * month_from_march + 2) // 5 + 1,
        "day of year": days + _DAYS_FROM_JANUARY_1 - _days_in(year - 1) + 1,
        "weekday": days + 3 - 7 * ((days + 3) // 7),
        "hour": hours - 24 * days,
    }


def _days_in(n_years: Tensor) -> Tensor:
    return 365 * n_years + n_years // 4 - n_years // 100 + n_years // 400


def scaled(scaling: Scaling, codes: Tensor) -> Tensor:
    """Return the result of `Scaling.apply`."""
    parts = []
    if scaling.scaled:
        sources, fills, centres, spreads = np.array(scaling.scaled).T
        parts.append((codes.columns(sources).filled(fills) - centres) / spreads)
    if scaling.marks:  # No code is infinite, so infinity can stand for NaN, which equals nothing.
        marked = np.nan_to_num(np.concatenate([marks.values for marks in scaling.marks]), nan=np.inf)
        parts.append(codes.filled(np.inf).columns(scaling.sources()[len(scaling.scaled) :]).equals(marked).cast())
    return concat(parts)
