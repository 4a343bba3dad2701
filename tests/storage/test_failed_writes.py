"""A write that stops at any point leaves the earlier files whole."""

import signal
from pathlib import Path

import numpy as np
import pytest

import mapmix as mm
from mapmix.atomic import write_together

resource = pytest.importorskip("resource")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9999])
def test_a_full_disk_is_an_os_error(tmp_path, share):
    model, path = mm.Normal(mu0=np.arange(5000.0)), tmp_path / "fit.nc"
    mm.save(model, path)
    limit, usual = int(share * path.stat().st_size), resource.getrlimit(resource.RLIMIT_FSIZE)
    mm.save(mm.CRP(2.0), path)
    before = contents(tmp_path)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*fit\.nc"):
            mm.save(model, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("n_moves", range(1, 7))
def test_a_signal_after_any_move_undoes_them_all(tmp_path, monkeypatch, n_moves):
    def move_then_signal(path, target):
        moves.append(move(path, target))
        if len(moves) == n_moves:
            signal.default_int_handler(signal.SIGINT, None)

    write_together({tmp_path / name: b"old" for name in "abc"})
    before, moves, move = contents(tmp_path), [], Path.replace
    new = {
        tmp_path / "a": b"new",
        tmp_path / "b": None,
        tmp_path / "c": b"new",
        tmp_path / "d": b"",
    }
    monkeypatch.setattr(Path, "replace", move_then_signal)
    with pytest.raises(KeyboardInterrupt):
        write_together(new)
    assert contents(tmp_path) == before
    write_together(new)
    assert contents(tmp_path) == {"a": b"new", "c": b"new", "d": b""}
