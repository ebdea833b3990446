"""Logs what MLflow's pages are drawn from, out of a run's folder."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mlflow.entities import DatasetInput, LoggedModelOutput, Metric, Param, RunTag

from pipelines.records.tracking import descriptions, keys, outcome
from pipelines.records.tracking.answers import ignoring
from pipelines.records.tracking.descriptions import DESCRIPTION
from pipelines.records.tracking.origin import dataset_inputs
from pipelines.records.tracking.trials import log_trials

_MODEL, _REPORT = "model", "report.html"
_SOURCE_TAGS = ("mlflow.source.", "mlflow.user")
Series = Mapping[str, Sequence[float | None]]


class Delivery:
    def __init__(self, client: Any, run: Any, folder: Path, time: int) -> None:
        self._client, self._run_id = client, run.info.run_id
        self._experiment_id, self._name = run.info.experiment_id, run.info.run_name
        self._source = {k: v for k, v in run.data.tags.items() if k.startswith(_SOURCE_TAGS)}
        self._folder, self._time = folder, time
        self._config, self._manifest, self._summary = map(
            self._read, ("config", "manifest", "summary")
        )

    def log(self, status: str, sent: Mapping[str, int] | None) -> None:
        """`sent` counts each curve's logged rounds. With None, anything may be logged."""
        if self._folder.exists():
            self._client.log_artifacts(self._run_id, str(self._folder))
        if inputs := dataset_inputs(self._config, self._manifest, self._summary):
            self._client.log_inputs(self._run_id, list(inputs.values()))
        if leaderboard := self._read("leaderboard"):
            self._log_sweep(leaderboard, status)
        elif status == "finished" and self._summary:
            self._log_results(inputs, sent)
            if keys.part_of(self._summary, "tuning", "best_trial"):
                log_trials(self._client, self._run_id, self._read("trials"))
        elif status != "finished":
            self._log([], self._failure(status))

    def amend(self) -> None:
        """Logs what a promotion changes in a run that is logged already."""
        for file in [*self._folder.glob("*.html"), *map(self._file, ("summary", "manifest"))]:
            self._client.log_artifact(self._run_id, str(file))
        self._log([], self._result_tags())

    def _log_results(
        self, inputs: Mapping[str, DatasetInput], sent: Mapping[str, int] | None
    ) -> None:
        model_id = None
        # A server of MLflow 2 has no logged models. The run's artifacts hold the model too.
        with ignoring("ENDPOINT_NOT_FOUND"):
            model_id = self._log_model(may_exist=sent is None)
        metrics = []
        for key, value in keys.final_metrics(self._summary, self._config).items():
            data = inputs.get(key.partition(".")[0])
            on = (data.dataset.name, data.dataset.digest) if data and model_id else ()
            metrics.append(Metric(key, value, self._time, 0, model_id, *on))
        metrics.append(Metric("seconds", self._manifest["seconds"], self._time, 0))
        history, earlier = self._read("history"), self._summary.get("earlier_rounds") or 0
        for curve in history.keys() - {"version"}:
            for key, values in history[curve].items():
                if sent is None:
                    logged = keys.curve_key(curve, key)
                    first = len(self._client.get_metric_history(self._run_id, logged))
                else:
                    first = sent.get(curve, 0)
                metrics += by_round(curve, {key: values[first:]}, earlier + first, self._time)
        self._log(metrics, self._result_tags())

    def _result_tags(self) -> dict[str, str]:
        leading = outcome.verdict_tags(self._summary, self._config)
        tags = keys.as_texts({key: text for key, text in leading.items() if text})
        tags |= keys.result_tags(self._summary, self._manifest)
        return tags | {DESCRIPTION: descriptions.of_run(self._summary, self._config)}

    def _log_model(self, may_exist: bool) -> str | None:
        """MLflow's Models page lists only logged models, which keep files of their own."""
        if not (self._folder / _MODEL / "MLmodel").exists():
            return None
        client = self._client
        earlier = client.get_run(self._run_id).outputs if may_exist else None
        if earlier and earlier.model_outputs:
            model_id = earlier.model_outputs[0].model_id
        else:
            params = keys.model_params(self._config)
            tags = self._source | keys.as_texts({"model_digest": self._summary.get("model_digest")})
            model_id = client.create_logged_model(
                self._experiment_id, _MODEL, self._run_id, tags, params
            ).model_id
            client.log_outputs(self._run_id, [LoggedModelOutput(model_id, 0)])
        client.log_model_artifacts(model_id, str(self._folder / _MODEL))
        client.finalize_logged_model(model_id, "READY")
        return model_id

    def _log_sweep(self, leaderboard: Mapping[str, Any], status: str) -> None:
        jobs = [job for job in leaderboard["jobs"] if job["status"] == "finished"]
        tags = {} if status == "finished" else self._failure(status)
        # An earlier release's leaderboard has no settings.
        if leaderboard["jobs"] and "settings" in leaderboard["jobs"][0]:
            tags[DESCRIPTION] = descriptions.of_sweep(leaderboard, self._experiment_id)
        if not jobs or (best := jobs[0])["score"] is None:
            self._log([], tags)
            return
        name = best["metric"]
        scores = [(f"best.{name}", best["score"], 0)]
        scores += [
            (f"by_job.{name}", job["score"], job["number"])
            for job in jobs
            if job["metric"] == name and job["score"] is not None
        ]
        metrics = [Metric(keys.legal_key(k), value, self._time, step) for k, value, step in scores]
        tags |= keys.as_texts({"verdict": f"Job {best['number']} has {name} {best['score']:.4f}"})
        params = keys.as_texts({"best": best.get("settings", {})})
        self._log(metrics, tags | {"best_run_id": best["run_id"]}, params)

    def _failure(self, status: str) -> dict[str, str]:
        error = self._manifest.get("error")
        tags = keys.as_texts({"error": error}) if error else {}
        return tags | {DESCRIPTION: descriptions.of_failure(status, error)}

    def _log(
        self, metrics: list[Metric], tags: dict[str, str], params: Mapping[str, str] | None = None
    ) -> None:
        """With the run's final name, and a link to its report."""
        tags = tags | outcome.name_tags(self._name, self._run_id, self._summary)
        if (self._folder / _REPORT).exists():
            place = self._experiment_id, self._run_id
            tags[DESCRIPTION] = descriptions.with_report(tags.get(DESCRIPTION, ""), *place)
        self._client.log_batch(
            self._run_id,
            metrics,
            [Param(*param) for param in (params or {}).items()],
            [RunTag(*tag) for tag in tags.items()],
        )

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}.json"

    def _read(self, name: str) -> dict[str, Any]:
        return json.loads(self._file(name).read_bytes()) if self._file(name).exists() else {}


def by_round(curve: str, series: Series, first: int, time: int) -> list[Metric]:
    names = {key: keys.curve_key(curve, key) for key in series}
    return [
        Metric(names[key], float("nan" if value is None else value), time, step)
        for key, values in series.items()
        for step, value in enumerate(values, first)
    ]
