"""What a deterministic grader is."""

from abc import abstractmethod
from collections.abc import Iterator

from reeval_pipeline.attempts.window import Window
from reeval_pipeline.config.document import Closed


class Grader(Closed):
    """A check that needs no model. Its fields are the eval's `options`."""

    @abstractmethod
    def grade(self, window: Window) -> Iterator[str]:
        """A message for each thing that is wrong. With none, the eval passes."""
