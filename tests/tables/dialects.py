"""A random clean table, and its cells as people in various places would type them."""

import datetime
from typing import NamedTuple

import pandas as pd

NAMES = {
    "english": ["age", "Total Price", "city", "score", "day", "Temp (°C)", "n_items", "x1", "Group", "note, if any"],
    "korean": ["나이", "가격(원)", "지역", "점수", "날짜", "최고기온(℃)", "수량", "구분", "상품 이름", "비고"],
    "german": ["Größe", "Preis in €", "Stadt", "Punkte", "Datum", "Anzahl", "Länge", "Gruppe", "Wert", "Bemerkung"],
}
WORDS = {
    "english": ["red", "green", "Yes", "No", "New York", "O'Neil", "#1 fan", "Kim, Min", "None", '5" pipe', "a;b"],
    "korean": ["서울", "부산 해운대구", "남자", "여자", "아파트", "단독주택", "짜장면, 짬뽕", "없음"],
    "german": ["Zürich", "Köln", "groß", "klein", "ja", "nein", "São Paulo", "Müller, Jörg"],
}
DATE_FORMS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "{y}. {m}. {d}.", "{y}년 {m}월 {d}일"),
    *("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "{d}/{m}/{y}", "%d/%m/%y", "%m/%d/%Y", "{m}/{d}/{y}", "%m/%d/%y"),
    *("%d %b %Y", "%d-%b-%y", "%B {d}, %Y", "%a, %d %b %Y"),
]
KINDS = ("whole", "large", "decimal", "money", "percent", "category", "code", "date", "moment", "prose")
NUMBERS = KINDS[:5]


def pick(random, choices):
    return choices[random.integers(len(choices))]


class Column(NamedTuple):
    name: str
    kind: str
    values: list  # None is a missing value


class Style(NamedTuple):
    """How one person writes values."""

    decimal: str = "."
    thousands: str = ""
    currency: str = "{}"
    percent: str = "{}"
    negative: str = "-{}"
    date: str = "%Y-%m-%d"
    time: str = " %H:%M:%S"
    missing: str = ""

    def answers(self):
        """The options with which that person would answer the reader's questions."""
        first = self.date.lstrip("%{")[0]
        order = {"d": "day-first", "m": "month-first"}.get(first, "year-first")
        return {"decimal": "point" if self.decimal == "." else "comma", "dates": order}


def random_columns(random, language):
    n_rows = pick(random, [4, 7, 12, 30, 60, 350])
    names = random.permutation(NAMES[language])[: random.integers(2, 8)].tolist()
    # One column is full of numbers, or nothing would tell the names from the data, or a row of missing values
    # from an empty one.
    kinds = [pick(random, KINDS) for _ in names]
    kinds[full := random.integers(len(names))] = pick(random, NUMBERS)
    columns = []
    for index, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        values = _values(random, kind, n_rows, WORDS[language])
        if index != full and n_rows > 7 and random.random() < 0.4:
            for row in random.choice(n_rows, n_rows // 6, replace=False):
                values[row] = None
        columns.append(Column(name, kind, values))
    return columns


def _values(random, kind, n_rows, words):
    if kind in ("whole", "large"):
        return random.integers(*((-5, 90) if kind == "whole" else (0, 10 ** random.integers(4, 9))), n_rows).tolist()
    if kind in NUMBERS:
        digits = 2 if kind == "money" else pick(random, [1, 2, 3, 4])
        return [round(x, digits) for x in (random.normal(1, 1, n_rows) * 10.0 ** random.integers(0, 5)).tolist()]
    if kind == "category":
        categories = random.choice(words, random.integers(2, 5), replace=False).tolist()
        return [categories[row % len(categories)] for row in random.permutation(n_rows)]
    if kind == "code":
        return [f"{number:0{pick(random, [5, 23])}}" for number in random.integers(0, 5000, n_rows)]
    if kind == "prose":
        joints = [" ", ", ", "\n", ' "so" ', "; ", " | "]
        return [f"{pick(random, words)}{pick(random, joints)}and {row} more" for row in range(n_rows)]
    start, span = datetime.datetime(random.integers(1980, 2014), 1, 1), pick(random, [12, 400, 4000])
    seconds = random.integers(1, 86400, n_rows) * (kind == "moment")
    return [start + datetime.timedelta(int(random.integers(span)), int(second)) for second in seconds]


def twin(columns):
    return pd.DataFrame({column.name: column.values for column in columns})


def random_style(random, language):
    decimal = pick(random, ",,." if language == "german" else ".")
    return Style(
        decimal,
        pick(random, ["", "", ".", " ", "\u00a0"] if decimal == "," else ["", "", ",", ",", "'"]),
        pick(
            random,
            {"english": ["{}", "${}", "£{}"], "korean": ["{}", "{}원", "\\{}"], "german": ["{}", "{} €"]}[language],
        ),
        pick(random, ["{}", "{}%", "{} %"]),
        pick(random, ["-{}", "-{}", "-{}", "({})", "\u2212{}"]),
        pick(random, DATE_FORMS),
        pick(random, [" %H:%M:%S", " %I:%M:%S %p"]),
        pick(random, ["", "", " ", "NA", "n/a", "?", "#N/A", "#DIV/0!", "NULL", "-"]),
    )


def typed(column, style):
    """The column's cells."""
    if column.kind in (*NUMBERS, "date", "moment"):
        write = number_text if column.kind in NUMBERS else _date_text
        return [style.missing if value is None else write(value, column.kind, style) for value in column.values]
    return [value or "" for value in column.values]


def number_text(value, kind, style):
    text = f"{abs(value):,.2f}" if kind == "money" else f"{abs(value):,}"
    text = text.translate({ord(","): style.thousands, ord("."): style.decimal})
    text = {"money": style.currency, "percent": style.percent}.get(kind, "{}").format(text)
    return style.negative.format(text) if value < 0 else text


def _date_text(value, kind, style):
    form = style.date.format(y=value.year, m=value.month, d=value.day)
    return value.strftime(form + style.time * (kind == "moment"))
