from types import SimpleNamespace

import psutil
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


@pytest.mark.parametrize(("swap_grows", "free_gb"), [(False, 3), (True, 7)])
def test_other_programs_do_not_count_where_swap_grows(swap_grows, free_gb, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_SWAP_GROWS", swap_grows)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "none")
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=8e9, available=2e9))
    monkeypatch.setattr(psutil, "swap_memory", lambda: SimpleNamespace(free=1e9))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=1e9))
    assert memory.available_memory() == free_gb * 1e9
