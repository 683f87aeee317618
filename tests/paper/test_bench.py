import hashlib
import json
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from cmf_core.cli import main
from cmf_core.paper import data
from cmf_core.paper.report import PUBLISHED_AUROC


def bench(capsys, *arguments):
    assert not main(["bench", *map(str, arguments)])
    return capsys.readouterr()


@pytest.fixture(scope="module")
def movielens(tmp_path_factory):
    """Generated events in MovieLens's layout, as a folder and a zip."""
    root, events = tmp_path_factory.mktemp("movielens"), data.generate_events()[::20]
    folder = root / "ml-100k"
    folder.mkdir()
    (folder / "u.data").write_text("".join(f"{u + 1}\t{i + 1}\t{2 + 2 * liked}\t0\r\n" for liked, u, i, _ in events))
    genres = dict(events[:, 2:].tolist())
    flags = {item: "|".join("01"[g in (genre, 18)] for g in range(19)) for item, genre in genres.items()}
    (folder / "u.item").write_bytes("".join(f"{i + 1}|Café #{i}|||x|{flags[i]}\n" for i in genres).encode("latin-1"))
    shutil.make_archive(root / "ml-100k", "zip", root, "ml-100k")
    return root, events


def test_the_papers_results_are_reproduced(real_data, capsys):
    results = json.loads(bench(capsys, "--data", real_data / "ml-100k", "--json").out)["auroc"]
    for method in ("HOSVD", "NRI", "NRI+HOSVD", "CMF", "R-CMF"):
        assert results[method]["mean"] == pytest.approx(PUBLISHED_AUROC[method][0], abs=0.006)


def test_offline_run_says_so_and_finds_the_planted_structure(capsys, tmp_path):
    printed = bench(capsys, "--runs", 2, "--json", "--plot", tmp_path / "auroc.png")
    results = json.loads(printed.out)
    assert "generated" in printed.err
    assert set(PUBLISHED_AUROC) < set(results["auroc"]) == set(results["seconds"])
    assert results["auroc"]["CMF"]["mean"] > results["auroc"]["NRI"]["mean"] > 0.52
    assert (tmp_path / "auroc.png").read_bytes().startswith(b"\x89PNG")


def test_tables_show_the_published_figures(movielens, capsys):
    printed = bench(capsys, "--runs", 1, "--data", movielens[0] / "ml-100k.zip").out
    assert all(text in printed for text in ("Table 2", "Table 3", "0.585 +/- 0.004", "77.7", "* not from the paper"))


def test_folder_and_zip_read_alike(movielens):
    root, events = movielens
    codes = data.read_movielens(root / "ml-100k")
    assert np.array_equal(codes[:, [0, 3]], events[:, [0, 3]])
    assert np.array_equal(codes, data.read_movielens(root / "ml-100k.zip"))


def test_a_wrong_folder_is_one_line(tmp_path, capsys):
    assert main(["bench", "--data", str(tmp_path)])
    assert capsys.readouterr().err.strip().endswith("it holds no u.data")


def test_download_checks_and_caches(movielens, monkeypatch, tmp_path):
    archive = (movielens[0] / "ml-100k.zip").read_bytes()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=movielens[0])) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / name)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(data, "URL", f"http://127.0.0.1:{server.server_port}/ml-100k.zip")
        with pytest.raises(ValueError, match="MD5"):
            data.download()
        assert not list(tmp_path.rglob("*.zip"))
        monkeypatch.setattr(data, "CHECKSUM", f"md5:{hashlib.md5(archive).hexdigest()}")
        data.download()
        server.shutdown()
    assert data.download().read_bytes() == archive
