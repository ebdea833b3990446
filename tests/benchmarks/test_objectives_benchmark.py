from experiments.benchmarks import objectives


def test_every_variant_is_timed(capsys):
    objectives.main(["--workload=small", "--rows=300", "--rounds=1", "--repeats=1", "--device=cpu"])
    lines = capsys.readouterr().out.splitlines()[1:]
    assert [line.split()[0] for line in lines] == list(objectives.VARIANTS)
