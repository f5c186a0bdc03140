import pytest

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="session")
def cluster():
    """Three one-thread processes on loopback. A worker that is killed comes back, as a new process."""
    with distributed.LocalCluster(
        n_workers=3,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        silence_logs=50,
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """The current client, for this test alone, once all three workers are there."""
    with distributed.Client(cluster) as client:
        client.wait_for_workers(3, timeout=60)
        yield client
