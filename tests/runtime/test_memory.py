import pytest

from soop.runtime import memory


def test_a_job_beyond_memory_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"The table needs about 5,000\.0 TB of memory, and .*B is available"):
        memory.require_memory(5e15, "the table")


@pytest.mark.parametrize(("limit", "is_bound"), [("1000000\n", True), ("max\n", False)])
def test_a_container_limit_counts(limit, is_bound, tmp_path, monkeypatch):
    (tmp_path / "limit").write_text(limit)
    monkeypatch.setattr(memory, "_CONTAINER_LIMITS", (tmp_path / "absent", tmp_path / "limit"))
    assert (memory.available_memory() == 0) == is_bound
