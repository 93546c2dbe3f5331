"""Writing logs, and looking at them as the command line reads them."""

import json


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def shown(project, session):
    return project.json("show", project.trace(session=session))


def listed(project, *arguments):
    """The file names, in the listing's order."""
    return [trace["file"].rpartition("/")[2] for trace in project.json("list", *arguments)["traces"]]


def facts(corpus, *formats):
    files = json.loads((corpus / "facts.json").read_text())["files"]
    return {name: fact for name, fact in files.items() if fact["format"] in formats}
