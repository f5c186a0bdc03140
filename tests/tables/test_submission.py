import pyarrow as pa
import pytest

from soop.tables.options import Options
from soop.tables.reading import read_cells
from soop.tables.submission import read_submission


@pytest.mark.parametrize(
    ("ids", "sample", "expected"),
    [
        ("123", "3,good\n1,good\n2,good\n", "3,good\n1,bad\n2,good\n"),
        ("abc", "c;bad\r\na;good\r\nb;good\r\n", "c;good\r\na;bad\r\nb;good\r\n"),
        ("123", "good\ngood\ngood\n", "bad\ngood\ngood\n"),
        ("123", "id,y\n3,good\n1,good\n2,good\n", "id,y\n3,good\n1,bad\n2,good\n"),
    ],
)
def test_a_submission_has_a_header_only_if_the_sample_has(tmp_path, ids, sample, expected):
    (tmp_path / "test.csv").write_text("id,x\n" + "".join(f"{each},0.5\n" for each in ids))
    (tmp_path / "sample.csv").write_bytes(sample.encode())
    test = read_cells(tmp_path / "test.csv", Options())
    submission = read_submission(tmp_path / "sample.csv", test, {"y": ["bad", "good"]}, "id")
    submission.write(tmp_path / "out.csv", {"y": pa.array(["bad", "good", "good"])})
    assert (tmp_path / "out.csv").read_bytes() == expected.encode()
