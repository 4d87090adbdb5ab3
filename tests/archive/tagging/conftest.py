import shutil
import subprocess

import pytest


@pytest.fixture
def exiftool():
    if not shutil.which("exiftool"):
        pytest.skip("there is no exiftool on PATH")

    def exiftool(*arguments):
        return subprocess.run(["exiftool", *arguments], capture_output=True, check=True).stdout

    return exiftool
