"""The manual's links lead somewhere."""

import re

from support import SOURCE


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def test_links():
    pages = [*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md"), *SOURCE.glob("data/**/*.md")]
    assert len(pages) > 10
    for page in pages:
        prose = re.sub(r"`.*?`|^    .*", "", page.read_text(), flags=re.M)
        for path, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                path,
                anchor,
            )
