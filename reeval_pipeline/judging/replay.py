"""Judges that answer only from the cache."""

from msgspec.structs import replace

from reeval_pipeline.config.load import Config
from reeval_pipeline.judging.budget import Budget
from reeval_pipeline.judging.judge import Judge
from reeval_pipeline.judging.pool import JudgePool
from reeval_pipeline.providers.base import Model
from reeval_pipeline.records.runs import JudgeKey
from reeval_pipeline.store.store import Store
from reeval_pipeline.store.tables import VERDICT_CACHE

_JUDGES = """SELECT provider, model, prompt_version, temperature, count(*) FROM verdict_cache
    GROUP BY ALL ORDER BY max(created_at)"""


def stored_judges(store: Store) -> dict[JudgeKey, int]:
    """Each with its number of runs, the last used last."""
    return {JudgeKey(*fields): runs for *fields, runs in store.database.select(VERDICT_CACHE, _JUDGES)}


class Replay(JudgePool):
    """Has no turns to give.

    With `past`, a prompt version stands for the wording that was last stored under it, since the instructions have
    usually been edited along with the number. `VERSION+DIGEST` names one wording.
    """

    def __init__(self, config: Config, store: Store, past: bool = False) -> None:
        super().__init__(config, store, Budget(0))
        self._stored = list(stored_judges(store)) if past else []

    def in_use(self) -> list[Judge]:
        """The configured judges. If the config names none, those that evals have named so far."""
        return list(self._judges.values()) if self._judges and not self._settings.models else self.judges()

    def _new_judge(self, model: Model) -> Judge:
        judge, wanted = super()._new_judge(model), self._settings.prompt_version
        for key in self._stored:
            is_named = wanted in (key.prompt_version, key.prompt_version.rpartition("+")[0])
            if is_named and key == replace(judge.key, prompt_version=key.prompt_version):
                judge.key = key
        return judge
