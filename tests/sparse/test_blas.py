"""How many threads BLAS is given."""

from threadpoolctl import threadpool_info

from spatialgh import cluster
from spatialgh.sparse import blas


def test_threads_that_work_side_by_side_leave_blas_alone(monkeypatch):
    def threads(_):
        with blas.threads_for(10**9):
            return [max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")]

    monkeypatch.setattr(blas, "_THREADS", 2)
    monkeypatch.setattr(cluster, "cores", lambda: 2)
    with blas.one_thread():
        assert list(cluster.in_threads(threads, range(2))) == [1, 1]
        assert threads(None) == [2]
