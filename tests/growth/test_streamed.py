"""Streamed pages give the model that resident ones do."""

from dataclasses import replace

import numpy as np
import pytest

from stages.core.backend.transfer import PagePrefetcher
from stages.core.types import Paging
from stages.cuts import quantile_cuts
from stages.ellpack import pack
from stages.growth import TreeParams, search
from stages.ingest import from_arrays
from stages.model import model_digest
from stages.objective import ObjectiveParams
from stages.sampling import SamplingParams
from stages.training import Settings, train

PLAIN = Settings(rounds=3, tree=TreeParams(max_depth=4, min_child_weight=0.01))
SAMPLING = SamplingParams(subsample=0.7, colsample_bytree=0.5, colsample_bynode=0.8)
CASES = {
    "plain": PLAIN,
    "sampled": replace(PLAIN, sampling=SAMPLING),
    "stump": replace(PLAIN, tree=TreeParams(max_depth=1)),
    "classes": replace(PLAIN, rounds=2, objective=ObjectiveParams("multi:softprob", num_class=3)),
    "deep": Settings(
        rounds=2,
        objective=ObjectiveParams("reg:squarederror"),
        tree=TreeParams(max_depth=0, max_leaves=150, grow_policy="lossguide", reg_lambda=0),
    ),
}


def digest_of(backend, settings, paging=None, rows=600):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 34)).astype(np.float32)
    x[:, 1] = random.integers(9, size=rows)
    y = np.digitize(x[:, 0] + x[:, 1] % 2 + random.normal(size=rows), [0, 1])
    x[random.random(x.shape) < 0.1] = np.nan
    data = from_arrays(x, y, qid=np.arange(rows) // 25, categorical=[1], backend=backend)
    pages = pack(data, quantile_cuts(data, settings.cuts, backend), backend, paging)
    return model_digest(train(data, settings, backend, pages=pages).model)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "paging",
    [Paging(128), Paging(128, 1, on_disk=True), Paging(256, 1), Paging(256, 3), Paging(1024)],
)
def test_page_size_and_residence_change_nothing(cpu, case, paging):
    assert digest_of(cpu, CASES[case], paging) == digest_of(cpu, CASES[case])


@pytest.mark.parametrize("case", ["plain", "stump", "classes", "deep"])
@pytest.mark.parametrize(
    ("share", "room", "passes"),
    [(0.43, 128, None), (0.43, 256, None), (0.43, 384, 2), (0.3, 256, 1)],
    ids=["never", "at times", "always", "from where it lies"],
)
def test_a_sample_is_gathered_whenever_it_fits(cpu, monkeypatch, case, share, room, passes):
    settings = replace(CASES[case], rounds=10, sampling=SamplingParams(subsample=share))
    visits = []
    fetch = PagePrefetcher._fetch
    monkeypatch.setattr(PagePrefetcher, "_fetch", lambda *given: visits.append(fetch(*given)))
    assert digest_of(cpu, settings, Paging(128, 1, sample_rows=room)) == digest_of(cpu, settings)
    trees, streamed_pages = 10 * (3 if case == "classes" else 1), 4
    each = (len(visits) - 1) / trees / streamed_pages
    assert each == passes if passes else each > 1


def test_the_cuda_kernels_agree(cpu, cuda):
    settings = replace(CASES["sampled"], rounds=1, tree=TreeParams(max_depth=3))
    assert digest_of(cuda, settings, Paging(256)) == digest_of(cpu, settings)
    assert digest_of(cuda, settings, Paging(256, sample_rows=512)) == digest_of(cpu, settings)


@pytest.mark.parametrize("policy", ["depthwise", "symmetric"])
def test_a_level_searched_in_batches_is_routed_once(cpu, backend, monkeypatch, policy):
    settings = replace(PLAIN, rounds=1, tree=replace(PLAIN.tree, grow_policy=policy))
    expected = digest_of(cpu, settings)
    monkeypatch.setattr(search, "MOST_HISTOGRAM_BYTES", 1)
    assert digest_of(backend, settings, Paging(256)) == expected


@pytest.mark.gpu
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "paging", [Paging(65536), Paging(32768, 3), Paging(65536, 1, True, sample_rows=256_000)]
)
def test_copies_that_overlap_kernels_change_nothing(cuda, case, paging):
    rows = 300_000
    assert digest_of(cuda, CASES[case], paging, rows) == digest_of(cuda, CASES[case], rows=rows)


@pytest.mark.gpu
@pytest.mark.parametrize(("on_disk", "passes"), [(False, 1), (True, 2)])
def test_a_gpu_gathers_a_small_sample_from_pinned_pages(cuda, monkeypatch, on_disk, passes):
    settings, rows = replace(PLAIN, sampling=SamplingParams(subsample=0.2)), 4 * 65536
    visits = []
    fetch = PagePrefetcher._fetch
    monkeypatch.setattr(PagePrefetcher, "_fetch", lambda *given: visits.append(fetch(*given)))
    paging = Paging(65536, 1, on_disk, sample_rows=65536)
    assert digest_of(cuda, settings, paging, rows) == digest_of(cuda, settings, rows=rows)
    assert len(visits) == 1 + passes * 3 * settings.rounds
