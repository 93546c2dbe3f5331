"""The commands that an analysis may tell its reader to run."""

import re
import shlex
from collections.abc import Sequence

from reeval_pipeline.analysis.replies import Json

PROGRAM = "reeval-pipeline"
FLAGS = {
    "eval": {"--runs": "N", "--tag": "TAG", "--model": "MODEL", "--no-cache": ""},
    "run": {"--runs": "N", "--model": "MODEL", "--no-cache": "", "--deterministic-only": ""},
    "calibrate": {"--runs": "N", "--model": "MODEL", "--sweep": ""},
    "analyze": {"--insights": ""},
    "review": {},
    "report": {},
    "doctor": {},
}
USAGE = [
    " ".join(
        [PROGRAM, name, *["[FILTER…]"] * (name == "eval"), *(f"[{' '.join(flag).strip()}]" for flag in own.items())]
    )
    for name, own in FLAGS.items()
]
_VALUES = {"N": r"[1-9]\d{0,2}", "MODEL": r"fake|[\w.-]+/[\w./:-]+", "TAG": r".+"}


def runnable(command: str, evals: Sequence[Json]) -> str:
    """The command, quoted for a shell. Raises ValueError unless it is ours, and selects one of the evals if any."""
    program, name, *rest = [*shlex.split(command), "", ""]
    if program != PROGRAM or name not in FLAGS:
        raise ValueError(f"it is none of the listed {PROGRAM} commands")
    words, kept = iter(filter(None, rest)), [program, name]

    def selects(word: str) -> bool:
        return name == "eval" and any(word in text for each in evals for text in (each["id"], *each["cells"]))

    for word in words:
        if word not in FLAGS[name]:
            if word.startswith("-") or not selects(word):
                raise ValueError(f"{word} is no flag of {name}, and selects no eval that was analysed")
            kept.append(word)
        elif not (kind := FLAGS[name][word]):
            kept.append(word)
        elif not re.fullmatch(_VALUES[kind], value := next(words, "")):
            raise ValueError(f"{word} lacks a valid {kind}")
        elif word != "--tag" or any(value.lstrip("!") in each["tags"] for each in evals):
            kept += [word, value]
        elif selects(value) and not value.startswith("-"):
            kept.append(value)
        else:
            raise ValueError(f"no eval has the tag {value}")
    return shlex.join(kept)
