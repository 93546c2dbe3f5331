import dagster as dg

from reeval_pipeline.config.load import find_config, load_config
from reeval_pipeline.defs.build import build_definitions
from reeval_pipeline.defs.nightly import automation


class Deployment:
    """The project's definitions and its default instance, in this process."""

    def __init__(self, instance):
        self.instance = instance

    @property
    def defs(self):
        config = load_config(find_config())
        return dg.Definitions.merge(build_definitions(config), automation(config))

    def night(self, request=None):
        """Runs the job as the schedule would, or as a sensor asked. Gives the names of the traces that got events."""
        before = self.graded()
        options = {"run_config": request.run_config, "tags": request.tags} if request else {}
        self.defs.resolve_job_def("nightly").execute_in_process(instance=self.instance, **options)
        return sorted(self.graded()[len(before) :])

    def graded(self):
        records = self.instance.fetch_materializations(dg.AssetKey("verdicts"), limit=1000, ascending=True).records
        return [record.partition_key.rpartition("-")[0] for record in records]

    def check(self, name, asset="verdicts"):
        key = dg.AssetCheckKey(dg.AssetKey(asset), name)
        return self.instance.get_latest_asset_check_evaluation_record(key).evaluation

    def executed(self, name):
        """A check of `verdicts`, run alone as its Execute button does."""
        only = {"asset_check_selection": {dg.AssetCheckKey(dg.AssetKey("verdicts"), name)}, "asset_selection": set()}
        self.defs.resolve_implicit_global_asset_job_def().get_subset(**only).execute_in_process(instance=self.instance)
        return self.check(name)
