from pathlib import Path

import pytest

IDS = ["-a7x", "007", "1" * 23]  # not in the test file's order
SUBMIT = "--test test.csv --sample-submission sample.csv --out run"


@pytest.mark.parametrize(
    ("placeholder", "options", "holds"),
    [
        ("no", "", "labels"),
        ("0", "", "labels"),
        ("", "", "labels"),
        ("0.5", "", "the probability of 'yes'"),
        ("0.0", "", "the probability of 'yes'"),
        ("no", "--metric auc", "the probability of 'yes'"),
        ("no", "--submit probabilities", "the probability of 'yes'"),
        ("0.5", "--submit labels", "labels"),
    ],
)
def test_labels_or_probabilities(soop, placeholder, options, holds):
    soop.write("sample.csv", "ID Predicted", [[key, placeholder] for key in IDS])
    assert f"the submission holds {holds}" in soop.train(f"train.csv --target label {SUBMIT} {options}")
    header, *rows = soop.read("run/submission.csv")
    assert (header, [row[0] for row in rows]) == (["ID", "Predicted"], IDS)
    if holds == "labels":
        assert [row[1] for row in rows] == ["yes", "yes", "no"]
    else:
        assert [float(row[1]) for row in rows] == pytest.approx([1, 1, 0], abs=0.05)


@pytest.mark.parametrize("encoding", ["cp949", "utf-8", "utf-8-sig", "utf-16"])
def test_two_targets_and_no_cell_altered(soop, encoding):
    rows = [[f"2021-01-{i + 1:02}", i % 2, ["적음", "많음"][i % 2], 100.5 + 100 * (i % 2)] for i in range(30)]
    soop.write("train.csv", "일자 행사 중식계 석식계", rows)
    soop.write("test.csv", "일자 행사", [["2021-02-01", 0], ["2021-02-02", 1]])
    soop.write(
        "sample.csv", "일자 석식계 중식계", [["2021/2/2", 0, 0], ["2021/2/1 ", 0, 0]], encoding, lineterminator="\r\n"
    )
    soop.train(f"train.csv --target 중식계 --target 석식계 {SUBMIT}")
    expected = "일자,석식계,중식계\r\n2021/2/2,200.5,많음\r\n2021/2/1 ,100.5,적음\r\n"
    assert Path("run/submission.csv").read_bytes() == expected.encode(encoding)
    assert soop.read("run/predictions.csv")[:2] == [["일자", "중식계", "석식계"], ["2021-02-01", "적음", "100.5"]]


def test_a_formula_is_not_neutralised(soop):
    soop.write("test.csv", "id x kind", [["=1+1", 90, "a"]])
    soop.write("sample.csv", "id label", [["=1+1", "no"]])
    soop.train(f"train.csv --target label {SUBMIT}")
    assert Path("run/submission.csv").read_text("utf-8") == "id,label\n=1+1,yes\n"


def test_a_column_for_each_class_and_a_key_that_the_test_file_lacks(soop):
    soop.write("train.csv", "x Status", [[i + 0.5, ["C", "CL", "D"][i // 34]] for i in range(100)])
    soop.write("sample.csv", "Row Status_D Status_C Status_CL", [[i, 0.3, 0.3, 0.3] for i in (1, 2, 3)])
    assert "matched in order" in soop.train(f"train.csv --target Status {SUBMIT}")
    rows = [[round(float(cell)) for cell in row] for row in soop.read("run/submission.csv")[1:]]
    assert rows == [[1, 1, 0, 0], [2, 0, 1, 0], [3, 1, 0, 0]]


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("id label", [["007", "no"], ["008", "no"]], "line 3: '008' is not in test.csv"),
        ("id label other", [["007", "no", 0]], "nothing fills its column 'other'"),
        ("row label", [[1, "no"], [2, "no"]], "has 2 rows to its 3"),
    ],
)
def test_a_sample_that_does_not_fit(soop, header, rows, message):
    soop.write("sample.csv", header, rows)
    assert message in soop.fails(f"train train.csv --target label {SUBMIT}")


def test_a_sample_with_no_header(soop):
    soop.write("test.csv", "id x kind", [[1, 90, "a"], [2, 5, "b"], [3, 80, "a"]])
    soop.write("sample.csv", "", [[key, "no"] for key in (3, 2, 1)])
    soop.train(f"train.csv --target label {SUBMIT}")
    assert Path("run/submission.csv").read_text("utf-8") == "3,yes\n2,no\n1,yes\n"
