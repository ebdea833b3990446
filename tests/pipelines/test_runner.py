import weakref

import pytest

from pipelines.graph import build_graph
from pipelines.runner.runner import Runner
from stages.core.errors import UserError
from stages.core.rng import Streams
from tests.pipelines import toy
from tests.pipelines.toy import stage


def runner_of(device, nodes=None, eager=False, **settings):
    config = toy.config(**settings)
    graph = build_graph(nodes or config["pipeline"]["nodes"], config)
    return Runner(graph, device, Streams(0), eager=eager)


def values_of(runner):
    for name in runner.advance():
        yield name, runner.value(name)


def sums(values):
    return [seen["sum@all"] for seen in values["loop"].sums]


def test_a_carry_reaches_the_next_round_and_leaves_its_first_value_alone(backend):
    values = dict(values_of(runner_of(backend)))
    assert sums(values) == [3, 6, 12, 21, 33]
    assert values["start_total"] == 3


def test_until_cuts_what_is_collected(backend):
    runner = runner_of(backend, rounds=200, limit=20)
    assert sums(dict(values_of(runner))) == [3, 6, 12, 21]
    assert len(set(runner.outcomes["loop"].round_digests["sums"])) == 4


def test_none_skips_the_stages_that_need_it_and_no_others(cpu):
    nodes = {
        "there": stage("source"),
        "absent": stage("source", {"size": None}),
        "by_field": stage("size", shape="absent.shape"),
        "needs": stage("total", vector="absent", extra="there"),
        "copes": stage("total", vector="there", extra="absent"),
    }
    runner = runner_of(cpu, nodes)
    values = dict(values_of(runner))
    assert (values["by_field"], values["needs"], values["copes"]) == (None, None, 3)
    assert list(runner.outcomes) == ["there", "copes"]


def test_a_value_is_freed_after_its_last_reader(cpu):
    nodes = {
        "a": stage("source"),
        "b": stage("double", vector="a"),
        "c": stage("double", vector="a"),
        "d": stage("double", vector="c"),
    }
    references, alive = {}, {}
    for name, value in values_of(runner_of(cpu, nodes)):
        references[name] = weakref.ref(value)
        alive[name] = "".join(key for key, reference in references.items() if reference())
    assert alive == {"a": "a", "b": "ab", "c": "ac", "d": "cd"}


def test_digests_follow_the_content_and_not_the_device(cpu, cuda):
    def digests(device, **options):
        runner = runner_of(device, **options)
        list(values_of(runner))
        return {name: outcome.digest for name, outcome in runner.outcomes.items()}

    on_cpu = digests(cpu)
    assert digests(cuda) == digests(cpu, eager=True) == on_cpu
    assert not set(digests(cpu, source={"scale": 2}).values()) & set(on_cpu.values())


def test_running_out_of_memory_gives_advice(cpu):
    runner = runner_of(cpu, {"huge": stage("source", {"size": 2**58})})
    with pytest.raises(UserError, match=r"huge ran out of memory.*memory\.device_limit"):
        dict(values_of(runner))
