from tests.support.pages import browser, page, review

__all__ = ["browser", "page", "review"]
