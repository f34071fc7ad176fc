"""Where the bundled labs, policies and image files are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries the three folders inside the package; a checkout has them at its top.
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parents[1]

LABS = _ROOT / "labs"
POLICIES = _ROOT / "policies"
IMAGES = _ROOT / "images"
