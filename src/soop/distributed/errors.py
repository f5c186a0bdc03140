"""What can go wrong with a cluster."""


class ClusterError(RuntimeError):
    """The cluster could not finish the job: it is out of reach, has no workers, or keeps losing them."""


class WorkerLostError(ClusterError):
    """A worker that the job cannot do without has gone. Another attempt may succeed."""
