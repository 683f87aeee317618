"""Point the README's links and pictures at GitHub, since PyPI shows it alone: absolute_links.py OWNER/NAME COMMIT"""

import re
import sys
from pathlib import Path


def with_absolute_links(text: str, repository: str, commit: str) -> str:
    pages = f"https://github.com/{repository}/blob/{commit}/"
    pictures = f"https://raw.githubusercontent.com/{repository}/{commit}/"
    return re.sub(r"(!?)\[[^]]*]\((?!https?:|#)", lambda link: link[0] + (pictures if link[1] else pages), text)


if __name__ == "__main__":
    readme = Path(__file__).resolve().parents[1] / "README.md"
    readme.write_text(with_absolute_links(readme.read_text("utf-8"), *sys.argv[1:]), "utf-8")
