import pyarrow as pa
import pytest

from soop.compat import arrow


@pytest.mark.parametrize("in_arrow", sorted({False, arrow._COMPOSES}))
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()], ids=str)
def test_text_is_composed_by_every_version_of_arrow(in_arrow, kind, monkeypatch):
    monkeypatch.setattr(arrow, "_COMPOSES", in_arrow)
    chunks = [["\u1100\u1175\u11b7치", None, "", "cafe\u0301", "\uff11\uff12"], ["plain", None], []]
    found = arrow.nfkc(pa.chunked_array(chunks, kind))
    assert found.type == kind
    assert found.to_pylist() == ["김치", None, "", "caf\u00e9", "12", "plain", None]
