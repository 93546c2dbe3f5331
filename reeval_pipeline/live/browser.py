"""The program that takes one screenshot, and writes the PNG to standard output."""

import json
import sys
from typing import Any

PAGE_FAILED = 3


def main(order: dict[str, Any]) -> int:
    from playwright.sync_api import Error, sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=order["browser"]).new_page(viewport=order["viewport"])
        page.set_default_timeout(order["timeout"] * 1000)
        try:
            page.goto(order["url"], wait_until="networkidle" if order["wait"] == "idle" else "load")
            page.wait_for_timeout((order["delay"] or 0) * 1000)
            sys.stdout.buffer.write(page.screenshot(full_page=order["full_page"], animations="disabled"))
        except Error as error:
            print(error.message, file=sys.stderr)
            return PAGE_FAILED
    return 0


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
