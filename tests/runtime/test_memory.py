import pytest

from soop.runtime import memory


def test_a_job_beyond_memory_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"The table needs about 5,000\.0 TB of memory, and .*B is available"):
        memory.require_memory(5e15, "the table")


@pytest.mark.parametrize(("limit", "is_bound"), [("1000000\n", True), ("max\n", False)])
@pytest.mark.parametrize(
    ("own", "limit_file"),
    [
        ("0::/", "memory.max"),
        ("0::/slurm/job_7/step_0", "slurm/job_7/memory.max"),
        ("5:cpu:/other\n4:memory:/slurm/job_7", "memory/slurm/job_7/memory.limit_in_bytes"),
        ("4:memory:/docker/hidden", "memory/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_any_enclosing_cgroup_counts(own, limit_file, limit, is_bound, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(own)
    (tmp_path / limit_file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / limit_file).write_text(limit)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert (memory.available_memory() == 0) == is_bound
