import importlib
import os
import shutil
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from pipelines.cache.__main__ import prune
from pipelines.cache.entry import DamagedError, opened_entry, write_entry
from pipelines.cache.files import InputFiles
from pipelines.cache.folder import Cache
from pipelines.cache.pack import Pack
from pipelines.graph.progress import Progress
from pipelines.job import run_pipeline
from pipelines.replay import replay
from stages.core.content import digest
from stages.core.errors import UserError
from tests.pipelines import toy
from tests.pipelines.commands import UNTRACKED, manifest, ran, run, start, summaries, summary_of
from tests.pipelines.toy import stage

EVERY_NODE = {"start", "loop", "final", "start_total"}
STORED = Path(__file__).parent / "stored"


def entry_of(home, node):
    [path] = home.glob(f"cache/{node}-*.entry")
    return path


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_rerun_computes_nothing_and_records_the_same(tmp_path):
    first, second = (run_pipeline(toy.config(tmp_path)) for _ in range(2))
    assert (ran(first), ran(second)) == (EVERY_NODE, set())
    assert (second["metrics"], second["data"]) == (first["metrics"], first["data"])
    recorded = [manifest(first), manifest(second)]
    for each in recorded:
        del each["files"]["summary.json"]  # It holds the run's id and timings.
    for part in ("stages", "rng", "files", "libraries"):
        assert recorded[0][part] == recorded[1][part]


@pytest.mark.parametrize(
    ("change", "recomputed"),
    [
        ({"limit": 10}, {"loop", "final"}),
        ({"source": {"scale": 2}}, EVERY_NODE),
        ({"source": {"scale": 1, "size": 3}}, set()),
        ({"source": {"order": "down"}}, {"start"}),
        ({"seed": 1}, {"start"}),
        ({"eager": True}, {"loop"}),
        ({"cache": {"enabled": False}}, EVERY_NODE),
    ],
)
def test_a_change_recomputes_what_it_reaches(change, recomputed, tmp_path):
    run_pipeline(toy.config(tmp_path))
    assert ran(run_pipeline(toy.config(tmp_path, **change))) == recomputed


def test_one_device_never_reads_the_other_s_results(tmp_path, monkeypatch):
    run_pipeline(toy.config(tmp_path))
    monkeypatch.setattr("stages.core.backend.cpu.CpuBackend.name", "other")
    assert ran(run_pipeline(toy.config(tmp_path))) == EVERY_NODE


def test_a_file_counts_by_content_and_not_by_date(tmp_path):
    path = tmp_path / "values.txt"
    config = toy.with_nodes(tmp_path, start=stage("read", {"path": str(path)}))
    path.write_text("1 2 3")
    run_pipeline(config)
    os.utime(path, (1, 1))
    assert ran(run_pipeline(config)) == set()
    path.write_text("1 2 4")
    os.utime(path, (1, 1))
    assert run_pipeline(config)["metrics"]["toy"]["sum@all"] == 37


def test_a_large_file_is_hashed_once_until_it_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr("pipelines.cache.files._SMALLEST_REMEMBERED_BYTES", 0)
    monkeypatch.setattr("pipelines.cache.files._SETTLING_NANOSECONDS", 0)
    monkeypatch.setattr("pipelines.cache.files.file_digest", lambda path: next(hashes))
    hashes, path, seen = iter("ab"), tmp_path / "data", []
    for text in ("1", None, "2"):
        if text:
            time.sleep(0.02)
            path.write_text(text)
            os.utime(path, (1, 1))
        seen.append(InputFiles([path], tmp_path / "memory").digests[path])
    assert seen == ["a", "a", "b"]


def test_a_file_that_changes_while_it_is_read_is_an_error_and_is_not_cached(tmp_path):
    (tmp_path / "values.txt").write_text("1 2 3")
    reader = stage("read", {"path": str(tmp_path / "values.txt"), "grows": True})
    with pytest.raises(UserError, match=r"values\.txt changed during the run"):
        run_pipeline(toy.with_nodes(tmp_path, start=reader))
    assert not Cache(tmp_path).entries()


def test_a_file_that_changes_after_it_is_read_but_before_it_is_hashed_is_not_cached(
    tmp_path, monkeypatch
):
    def late_digest(path):
        has_been_read.wait(10)
        time.sleep(0.2)
        path.write_text("1 2 3 4")
        return "of the new content"

    def loadtxt(*arguments, **options):
        has_been_read.set()
        return np.array([1, 2, 3], np.float32)

    has_been_read = threading.Event()
    monkeypatch.setattr("pipelines.cache.files.file_digest", late_digest)
    monkeypatch.setattr(np, "loadtxt", loadtxt)
    (tmp_path / "values.txt").write_text("1 2 3")
    reader = stage("read", {"path": str(tmp_path / "values.txt")})
    with pytest.raises(UserError, match=r"values\.txt changed during the run"):
        run_pipeline(toy.with_nodes(tmp_path, start=reader))
    assert not Cache(tmp_path).entries()


@pytest.mark.parametrize(("reader", "seconds"), [("text", 2), ("loop", 0), ("loop", 2)])
def test_a_streamed_file_that_is_edited_later_is_an_error_and_is_not_cached(
    reader, seconds, tmp_path, monkeypatch
):
    path = tmp_path / "values.txt"

    def write(text):
        time.sleep(0.02)
        path.write_text(text)
        os.utime(path, (1, 1))

    write("1")
    rows, text = stage("stream", {"path": str(path)}), stage("reread", value="rows")
    config = toy.with_nodes(tmp_path, rows=rows, text=text)
    config["pipeline"]["nodes"]["loop"]["body"]["again"] = stage("reread_each_round", value="rows")
    progress = Progress()
    if reader == "loop":
        monkeypatch.setattr(toy, "reread", lambda value: write("2"))
        del config["pipeline"]["nodes"]["text"]
    else:
        progress.node_started = lambda name, node: name == reader and write("2")
    with pytest.raises(UserError, match=r"values\.txt changed during the run"):
        run_pipeline(config | {"cache": {"checkpoint_seconds": seconds}}, progress)
    assert not Cache(tmp_path).entries(reader)


def test_a_run_lists_no_folder_of_the_cache(tmp_path, monkeypatch):
    path, listed, scandir = tmp_path / "values.txt", [], os.scandir
    config = toy.with_nodes(tmp_path, start=stage("read", {"path": str(path)}))
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    for text, is_new in ("1 2", True), ("1 3", True), ("1 2", False):
        path.write_text(text)
        assert bool(ran(run_pipeline(config))) == is_new
    assert listed
    assert not [folder for folder in listed if str(folder).startswith(str(tmp_path / "cache"))]


def test_pruning_removes_a_killed_run_s_draft_and_keeps_live_entries_findable(tmp_path):
    (tmp_path / "values.txt").write_text("1 2")
    config = toy.with_nodes(tmp_path, start=stage("read", {"path": str(tmp_path / "values.txt")}))
    run_pipeline(config)
    cache = Cache(tmp_path)
    (cache.folder / "drafts" / f"loop-{'0' * 32}").touch()
    prune(cache, unused_days=1)
    assert ran(run_pipeline(config)) == set()
    prune(cache)
    assert not [*cache.folder.glob("drafts/*"), *cache.folder.glob("families/*")]


def test_a_field_that_digests_ignore_still_reaches_its_readers(tmp_path):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text("1 2 3")
        reader = stage("read", {"path": str(tmp_path / name)})
        config = toy.with_nodes(tmp_path, start=reader, origin=stage("origin", vector="start"))
        config["pipeline"]["report"]["summary"]["origin"] = "origin"
        assert run_pipeline(config)["origin"] == str(tmp_path / name)


def test_a_run_named_as_a_parameter_counts_by_its_folder_s_content(tmp_path):
    earlier = run_pipeline(toy.config(tmp_path))
    config = toy.with_nodes(tmp_path, size=stage("shape_in", {"run": earlier["run_id"][:12]}))
    config["pipeline"]["report"]["summary"]["size"] = "size"
    assert run_pipeline(config)["size"] == 3
    Path(earlier["run_dir"], "shape.json").write_text("4")
    assert run_pipeline(config)["size"] == 4


@pytest.fixture
def user_config(tmp_path):
    files = {
        "mine.py": "def answer() -> int:\n    from kit.inner import get\n    return get()\n",
        "kit/__init__.py": "",
        "kit/inner.py": "from . import (\n    deep,\n)\ndef get():\n    return deep.VALUE\n",
        "kit/deep.py": "VALUE = 1\n",
        "kit/unused.py": "",
    }
    write_files(tmp_path, files)
    config = toy.with_nodes(tmp_path / "runs", answer={"stage": "mine.answer"})
    config["pipeline"]["report"]["summary"]["answer"] = "answer"
    yield config
    for module in ("mine", "kit", "kit.inner", "kit.deep"):
        sys.modules.pop(module, None)


def test_an_edit_to_an_imported_helper_is_never_served_stale(tmp_path, user_config):
    assert summary_of(start(tmp_path, user_config))["answer"] == 1
    (tmp_path / "kit/unused.py").write_text("VALUE = 3\n")
    assert ran(summary_of(start(tmp_path, user_config))) == set()
    (tmp_path / "kit/deep.py").write_text("VALUE = 2\n")
    edited = summary_of(start(tmp_path, user_config))
    assert (edited["answer"], ran(edited)) == (2, {"answer"})


def test_code_that_is_loaded_but_outdated_is_not_filed_as_new(tmp_path, user_config, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    run_pipeline(user_config)
    (tmp_path / "kit/deep.py").write_text("VALUE = 22\n")
    assert run_pipeline(user_config)["answer"] == 1
    assert summary_of(start(tmp_path, user_config))["answer"] == 22
    importlib.reload(sys.modules["kit.deep"])
    assert run_pipeline(user_config)["answer"] == 22


def test_a_stage_depends_on_its_kernels_their_twins_and_headers_and_its_libraries():
    from pipelines.cache.code import CodeReader

    code = CodeReader(["stages", "pipelines"]).code_of(["stages.sampling"])
    kernels = {"sampling/bernoulli.cu", "sampling/bernoulli_cpu.py", "core/backend/random.cuh"}
    assert {f"stages/{name}" for name in kernels} <= code.files.keys()
    assert "stages/growth/histogram/bytes.cu" not in code.files
    assert code.libraries["numpy"] == np.__version__


def test_only_what_an_installer_recorded_counts_by_version(tmp_path, monkeypatch):
    from pipelines.cache.code import CodeReader

    files = {
        "rank.py": "import rank_tools, single\n",
        "rank_tools/__init__.py": "",
        "rank_tools-1.2.dist-info/RECORD": "rank_tools/__init__.py,,\n",
        "single.py": "",
        "single-3.dist-info/RECORD": "single.py,,\n",
    }
    write_files(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path)
    code = CodeReader([]).code_of(["rank"])
    assert list(code.files) == ["rank.py"]
    assert code.libraries == {"rank_tools": "1.2", "single": "3"}


def test_effects_and_values_that_cannot_be_stored_always_run(tmp_path):
    config = toy.with_nodes(
        tmp_path,
        effect=stage("announce", vector="start"),
        lazy=stage("lazy"),
        name=stage("name_of", value="lazy"),
        undeclared=stage("undeclared"),
    )
    run_pipeline(config)
    assert ran(run_pipeline(config)) == {"effect", "lazy", "undeclared"}


def test_a_value_comes_back_exactly_and_on_its_device(tmp_path, backend):
    value = toy.awkward() | {"there": backend.to_device(np.arange(3))}
    pack = Pack(backend)
    packed = pack.add(value)
    write_entry(tmp_path / "entry", {}, packed.structure, pack.arrays)
    with opened_entry(tmp_path / "entry") as entry:
        loaded = entry.value(entry.body(), dict, backend)
    assert packed.digest == digest(value, backend) == digest(loaded, backend)
    for name, part in value.items():
        assert (type(loaded[name]), loaded[name].dtype) == (type(part), part.dtype)


@pytest.mark.parametrize("node", ["start", "loop"])
@pytest.mark.parametrize("place", ["header", "body", "array", "end"])
def test_a_damaged_entry_is_noticed_and_recomputed(node, place, tmp_path):
    first = run_pipeline(toy.config(tmp_path))
    content = bytearray(entry_of(tmp_path, node).read_bytes())
    if place == "end":
        del content[-1]
    else:
        content[{"header": 80, "body": content.index(b'"body":'), "array": -1}[place]] ^= 1
    entry_of(tmp_path, node).write_bytes(content)
    progress, said = Progress(), []
    progress.say = said.append
    again = run_pipeline(toy.config(tmp_path, rounds=6), progress)
    assert any(f"The cache's {node} cannot be used" in message for message in said)
    assert node in ran(again)
    assert again["metrics"]["toy"]["sum@all"] == first["metrics"]["toy"]["sum@all"] + 15
    assert ran(run_pipeline(toy.config(tmp_path, rounds=6))) == set()


def test_a_dry_run_says_what_would_run_and_why_and_writes_nothing(tmp_path):
    def verdicts(**change):
        return run_pipeline(toy.config(tmp_path / "home", dry_run=True, **change))["dry_run"]

    assert verdicts()["start"] == "runs: not in the cache"
    assert not (tmp_path / "home").exists()
    run_pipeline(toy.config(tmp_path / "home"))
    assert set(verdicts().values()) == {"cached"}
    assert verdicts(rounds=9)["loop"] == "runs: resumes after round 5"
    assert verdicts(source={"scale": 2})["start"] == "runs: parameter scale changed"
    assert run_pipeline(toy.config(tmp_path / "home", dry_run=True, limit=9))["drawing"] == (
        "*      start        cached\n"
        "+-*    loop         runs: parameter limit of (until) changed\n"
        "| +-*  final        runs after loop\n"
        "+-*    start_total  cached"
    )


def test_pruning_takes_the_least_recently_used_and_harms_no_run(tmp_path):
    recorded, cache = run_pipeline(toy.config(tmp_path)), Cache(tmp_path)
    os.utime(entry_of(tmp_path, "final"), (1, 1))
    os.utime(entry_of(tmp_path, "start"), (time.time() - 60,) * 2)
    assert "Removed 1 " in prune(cache, unused_days=1)
    assert "Removed 1 " in prune(cache, sum(status.st_size for _, status in cache.entries()) - 1)
    assert {path.name.split("-")[0] for path, _ in cache.entries()} == {"loop", "start_total"}

    command = (sys.executable, "-m", "pipelines.cache", "--home", ".")
    assert "2 entries" in run(tmp_path, "list", command=command).stdout
    assert "Removed 2 " in run(tmp_path, "prune", command=command).stdout
    shutil.rmtree(cache.folder)
    assert replay(recorded["run_dir"], allow=["tests"]).difference is None


def test_processes_that_start_together_build_each_stage_once(tmp_path):
    processes = [start(tmp_path, toy.config("runs", rounds=2000)) for _ in range(3)]
    built = [name for process in processes for name in ran(summary_of(process))]
    assert sorted(built) == sorted(EVERY_NODE)


def test_a_tree_setting_reuses_ingest_cuts_and_pages_and_a_rerun_loads_no_compiler(tmp_path, tiny):
    common = (tiny, UNTRACKED, "rounds=3")
    run(tmp_path, *common)
    [first] = summaries(tmp_path)
    run(tmp_path, *common, "tree.max_depth=2")
    [second] = (summary for summary in summaries(tmp_path) if summary != first)
    assert {"boost", "model"} <= ran(second)
    assert not {"train", "cuts", "pages"} & ran(second)

    traced = (sys.executable, "-X", "importtime", "-m", "pipelines.run", "device=cpu")
    rerun = run(tmp_path, "+experiment=ltr_ndcg", *common, command=traced)
    assert first["model_digest"] in rerun.stdout
    imported = {line.rpartition("|")[2].strip() for line in rerun.stderr.splitlines()}
    assert "numpy" in imported
    assert not {"numba", "polars", "mlflow"} & imported

    (tmp_path / "tiny.txt.weight").write_text("1\n" * 200)
    assert "file tiny.txt.weight changed" in run(tmp_path, *common, "dry_run=true").stdout


def test_an_edit_between_import_and_first_run_is_not_filed_as_new(
    tmp_path, user_config, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    importlib.import_module("kit.deep")
    (tmp_path / "kit/deep.py").write_text("VALUE = 22\n")
    assert run_pipeline(user_config)["answer"] == 1
    assert summary_of(start(tmp_path, user_config))["answer"] == 22


def test_a_bracket_in_a_comment_hides_no_import(tmp_path, monkeypatch):
    from pipelines.cache.code import CodeReader

    sources = {"top": "from bag import (\n    a,  # (shared)\n    b,\n)\n", "a": "", "b": ""}
    write_files(tmp_path, {f"bag/{name}.py": text for name, text in sources.items()})
    monkeypatch.syspath_prepend(tmp_path)
    assert "bag/b.py" in CodeReader(["bag"]).code_of(["bag.top"]).files


def test_a_large_value_is_stored_only_if_it_was_slow_to_make(tmp_path, monkeypatch):
    monkeypatch.setattr("pipelines.runner.runner._ALWAYS_STORED_BYTES", 0)
    monkeypatch.setattr("pipelines.runner.runner._BYTES_A_SECOND_WORTH_STORING", 0)
    first = run_pipeline(toy.config(tmp_path))
    with opened_entry(entry_of(tmp_path, "start")) as entry:
        assert entry.header["array_bytes"] == 0
    longer = run_pipeline(toy.config(tmp_path, rounds=6))
    assert {"start", "loop"} <= ran(longer)
    assert "start_total" not in ran(longer)
    assert longer["metrics"]["toy"]["sum@all"] == first["metrics"]["toy"]["sum@all"] + 15


def test_an_effect_is_not_run_twice_to_remake_a_value(tmp_path, monkeypatch):
    monkeypatch.setattr("pipelines.runner.runner._ALWAYS_STORED_BYTES", 0)
    monkeypatch.setattr("pipelines.runner.runner._BYTES_A_SECOND_WORTH_STORING", 0)
    nodes = {"said": stage("announce", vector="start"), "spelt": stage("spell", text="said")}
    run_pipeline(toy.with_nodes(tmp_path, **nodes))
    toy.CALLS.clear()
    run_pipeline(toy.with_nodes(tmp_path, **nodes, reader=stage("total", vector="spelt")))
    assert toy.CALLS.count("announce") == 1


def test_damage_to_an_array_with_a_checksum_is_noticed(tmp_path, cpu):
    pack = Pack(cpu)
    write_entry(tmp_path / "entry", {}, pack.add(np.arange(1 << 18)).structure, pack.arrays)
    (tmp_path / "entry").write_bytes((tmp_path / "entry").read_bytes()[:-1] + b"\1")
    with (
        pytest.raises(DamagedError, match="has changed"),
        opened_entry(tmp_path / "entry") as entry,
    ):
        entry.value(entry.body(), np.ndarray, cpu)


def test_an_entry_of_version_2_is_read(cpu, monkeypatch):
    monkeypatch.setattr("stages.core.content._LEAST_CHECKSUM_BYTES", 0)
    with opened_entry(STORED / "entry_v2") as entry:
        assert entry.value(entry.body(), np.ndarray, cpu).tolist() == list(range(8))


def test_a_namespace_package_s_files_come_from_the_first_folder_that_has_them(
    tmp_path, monkeypatch
):
    from pipelines.cache.code import CodeReader

    files = {
        "first/spread/top.py": "import spread.deep.leaf\n__import__('..odd')\n",
        "second/spread/top.py": "import spread.unused\n",
        "second/spread/unused.py": "",
        "second/spread/deep/__init__.py": "",
        "second/spread/deep/leaf.py": "",
    }
    write_files(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path / "second")
    monkeypatch.syspath_prepend(tmp_path / "first")
    found = CodeReader([]).code_of(["spread.top"]).files
    assert list(found) == ["spread/deep/__init__.py", "spread/deep/leaf.py", "spread/top.py"]
