"""The script that draws a page's plots. Run as a program, this module puts it into the cache."""

from __future__ import annotations

import hashlib
import tempfile
from contextlib import suppress
from pathlib import Path


def plotting_library() -> str:
    """Vega-Lite as one script. Bundling takes a second, so the result is kept in the user's cache where it can be."""
    import platformdirs
    import vl_convert

    release = hashlib.sha256(f"{vl_convert.get_vega_version()} {vl_convert.get_vegalite_versions()}".encode())
    cached = platformdirs.user_cache_path("nmc") / f"vega-{release.hexdigest()[:12]}.js"
    with suppress(OSError):
        return cached.read_text(encoding="utf-8")
    script = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    with suppress(OSError):
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=cached.parent, delete=False) as file:
            file.write(script)
        Path(file.name).replace(cached)
    return script


if __name__ == "__main__":
    plotting_library()
