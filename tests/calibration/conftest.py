from tests.support.pages import review

__all__ = ["review"]
