"""PNG files as the formats carry them."""

import base64


def encoded(png: bytes) -> str:
    return base64.b64encode(png).decode()


def data_url(png: bytes) -> str:
    return f"data:image/png;base64,{encoded(png)}"


def sides(png: bytes) -> tuple[int, int]:
    """Width and height, which open the first chunk of every PNG."""
    return int.from_bytes(png[16:20]), int.from_bytes(png[20:24])
