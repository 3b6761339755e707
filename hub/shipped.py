"""Finding the folders that are at the top of a checkout, and inside the package in a wheel."""

from pathlib import Path
from typing import Literal


def shipped(folder: Literal["examples", "migrations"]) -> Path:
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
