"""Workers give the same numbers as one process."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

import cvecon
from cvecon.parallel import Workers
from tests.data import make_series, numbers


def work(data, **options):
    def local(values):
        return np.tanh(values)

    first = cvecon.cv_quantreg(
        "y ~ bs(local(x), df=4) + C(g, Sum())", data, loss=lambda y, p: (y - p) ** 2, **options
    )
    small, large = (
        cvecon.cv_ridge(f, data, penalty=0.1, **options) for f in ("y ~ x", "y ~ x + w")
    )
    test = small.compare(large, method="subsampling", draws=40)
    bias = cvecon.cv_ar("y", make_series(), lags=1, **options).ts_diagnostics().finite_sample_bias
    procedures = [
        cvecon.cv_lasso("y ~ x + w", data, **options),
        cvecon.cv_stepwise("y ~ x + w", data, **options),
        cvecon.compare([small, large]).select(),
    ]
    return [*numbers(first), test.rate, *test.conf_int(), bias, *(r.bse for r in procedures)]


def test_any_number_of_workers(data):
    assert work(data, n_jobs=2) == pytest.approx(work(data), rel=1e-10)


def test_workers_do_not_oversubscribe_blas():
    threads = Workers(2).map(
        lambda _: max(pool["num_threads"] for pool in threadpool_info()), [0, 1], ""
    )
    assert max(threads) <= max(joblib.cpu_count() // 2, 1)


def test_dask_cluster_gets_the_data_once(data, monkeypatch):
    expected, sent = work(data), []
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        assert work(data) == pytest.approx(expected, rel=1e-10)
        scatter = client.scatter
        monkeypatch.setattr(
            client, "scatter", lambda data, **kw: sent.append(data) or scatter(data, **kw)
        )
        cvecon.cv_quantreg("y ~ x", data, k=10)
    assert len(sent) == 1


def test_progress_bar(data, capsys):
    cvecon.cv_quantreg("y ~ x", data)
    assert capsys.readouterr().err == ""
    cvecon.cv_quantreg("y ~ x", data, progress=True)
    assert "Folds" in capsys.readouterr().err


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_is_not_reported_as_a_failed_fit(data, n_jobs):
    class Interrupted(cvecon.Estimator):
        def fit(self, sample):
            if len(sample) < 240:
                raise KeyboardInterrupt

        def predict(self, fit, sample):
            return sample.y

    with pytest.raises(KeyboardInterrupt):
        cvecon.cv_estimator("y ~ x", data, estimator=Interrupted(), n_jobs=n_jobs)


def test_results_work_in_another_process(data):
    def local(values):
        return values**2

    data.loc[0, "w"] = np.nan
    results = [cvecon.cv_ols("y ~ center(local(x)):g", data), cvecon.cv_ols("y ~ w", data)]
    assert pickle.loads(pickle.dumps(results[1].full_fit)).params.equals(results[1].full_fit.params)
    code = "import pickle, sys\na, b = pickle.load(sys.stdin.buffer)\n"
    code += "a.summary()\nprint(a.compare(b).pvalue)"
    output = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(results), capture_output=True, check=True
    )
    assert float(output.stdout) == pytest.approx(results[0].compare(results[1]).pvalue)


def test_the_multiprocessing_backend(data):
    with joblib.parallel_config(backend="multiprocessing"):
        spread = cvecon.cv_quantreg("y ~ standardize(x)", data, n_jobs=2)
    assert numbers(spread) == pytest.approx(numbers(cvecon.cv_quantreg("y ~ x", data)))
