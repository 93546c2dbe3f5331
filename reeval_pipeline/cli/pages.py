"""`report` and `review`."""

from pathlib import Path

from reeval_pipeline.cli.options import ConfigFlags, JudgeFlags, LabelFlags, StoredFlags
from reeval_pipeline.cli.setup import configure
from reeval_pipeline.config.load import Config
from reeval_pipeline.reports.html import write_report
from reeval_pipeline.store.store import Store
from reeval_pipeline.text import shown


def report(source: ConfigFlags, flags: StoredFlags, output: Path) -> None:
    config = _configure(source, flags)
    with Store(config.home) as store:
        write_report(config, store, output)
    print(f"Wrote {shown(output)}.")


def review(source: ConfigFlags, flags: StoredFlags, sample: int, port: int, opens: bool) -> None:
    import webbrowser

    from reeval_pipeline.review.desk import Desk
    from reeval_pipeline.review.server import serve

    config = _configure(source, flags)
    desk = Desk(config, Store(config.home), sample)

    def announce(url: str) -> None:
        print(f"Review at {url}\nLabels go to {shown(desk.file.path)}. Ctrl-C stops the page.", flush=True)
        if opens:
            webbrowser.open(url)

    serve(desk, port, announce)


def _configure(source: ConfigFlags, flags: StoredFlags) -> Config:
    judge = JudgeFlags(model=flags.model, deterministic_only=flags.deterministic_only)
    return configure(source, judge=judge, labels=LabelFlags(labels=flags.labels))
