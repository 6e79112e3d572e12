import pytest

from mediaio._cli.main import main


@pytest.mark.parametrize(("gpus", "extra"), [
    ("9.0, 580.65.06", "cuda13"), ("7.5, 590.1", "cuda13"), ("7.0, 580.65.06", "cuda12"), ("8.0, 535.183.01", "cuda12"),
    ("8.6, 580.65.06\n6.1, 580.65.06", "cuda12"), ("[N/A], 470.1", None),
])  # fmt: skip
def test_it_names_the_extra_that_suits_every_gpu(tmp_path, monkeypatch, capsys, gpus, extra):
    (program := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{gpus}'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["doctor"]) == 0
    named = [line.split()[-1] for line in capsys.readouterr().out.splitlines() if "the extra for this machine" in line]
    assert named == [extra] * bool(extra)
