"""Read a PDF back with Poppler's tools."""

import shutil
import subprocess

import pytest


def poppler(tool, *words):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed; on Debian, apt-get install poppler-utils")
    return subprocess.run([tool, *words], capture_output=True, check=True, encoding="utf-8").stdout


def pdf_text(path):
    return " ".join(poppler("pdftotext", "-layout", path, "-").split())
