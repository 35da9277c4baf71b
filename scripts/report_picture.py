"""Photographs the report of a made-up site for the README. It needs Debian's chromium and pngquant.

PYTHONPATH=tests python scripts/report_picture.py
"""

import subprocess
import tempfile
from pathlib import Path

from support import large_site

from rdmakit.cluster.summary import summarise
from rdmakit.output.html import as_html

PICTURE = Path(__file__).parents[1] / "docs/report.png"
WIDTH, HEIGHT = 1240, 1798  # Down to the end of the heat maps.
COLOURS = 64


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        page, shot = Path(folder, "report.html"), Path(folder, "report.png")
        page.write_text(as_html(summarise(large_site.results(), {})))
        browser = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking", "--hide-scrollbars"]
        browser += ["--disable-lcd-text", f"--user-data-dir={folder}/profile", f"--window-size={WIDTH},{HEIGHT}"]
        subprocess.run([*browser, f"--screenshot={shot}", page.as_uri()], check=True, timeout=120)
        subprocess.run(["pngquant", "--force", "--nofs", f"--output={PICTURE}", str(COLOURS), shot], check=True)


if __name__ == "__main__":
    main()
