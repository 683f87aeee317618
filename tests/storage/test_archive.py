import json
import os
import pickle
import signal
import subprocess
import sys
import zipfile
from itertools import product
from pathlib import Path

import joblib
import numpy as np
import pytest
from models import EVENTS, LATER, MAKERS, learn_more, scores_of

import cmf_core
from cmf_core.storage.archive import ModelFileError, read_document, write_document

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def saved(tmp_path):
    MAKERS["cmf"]().save(tmp_path / "model.cmf")
    return tmp_path / "model.cmf"


@pytest.mark.parametrize("kind", MAKERS)
def test_a_loaded_model_gives_the_same_bits_and_goes_on_learning(kind, tmp_path):
    model = MAKERS[kind]()
    model.metadata["note"] = {"$array": 1, 2: "two"}
    model.save(tmp_path / "model")
    joblib.dump(model, tmp_path / "pickled")
    twins = [
        cmf_core.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        joblib.load(tmp_path / "pickled", mmap_mode="r"),
    ]
    for twin in twins:
        assert (type(twin), twin.metadata, twin.n_events_) == (type(model), model.metadata, model.n_events_)
        assert np.array_equal(scores_of(twin, LATER), scores_of(model, LATER))
        assert twin.recommend(EVENTS[["user"]], "item").equals(model.recommend(EVENTS[["user"]], "item"))
    if kind != "reduced":
        expected = scores_of(learn_more(model), LATER)
        for twin in twins:
            assert np.array_equal(scores_of(learn_more(twin), LATER), expected)


# A ranker of format 1 learns again from its counts, and has tests of its own.
@pytest.mark.parametrize(("version", "kind"), [own for own in product([1, 2], MAKERS) if own != (1, "ranker")])
def test_stored_files_keep_their_scores(version, kind):
    stored = json.loads((STORED / f"format-{version}" / "scores.json").read_text())
    model = cmf_core.load(STORED / f"format-{version}" / f"{kind}.cmf")
    np.testing.assert_allclose(scores_of(model, stored["events"]), stored[kind], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", ["decimals", "times", "habits"])
def test_format_1_keeps_its_scores_where_labels_and_times_are_now_read_otherwise(kind, tmp_path):
    stored = json.loads((STORED / "format-1" / "readings.json").read_text())[kind]
    cmf_core.load(STORED / "format-1" / f"{kind}.cmf").save(tmp_path / "again")
    for path in STORED / "format-1" / f"{kind}.cmf", tmp_path / "again":
        np.testing.assert_allclose(scores_of(cmf_core.load(path), stored["events"]), stored["scores"], rtol=1e-5)


def test_numpy_opens_the_container_without_pickle(saved):
    with np.load(saved, allow_pickle=False) as archive:
        assert json.loads(archive["model.json"])["version"] == 2
        assert archive["0"].dtype == np.int64


def test_truncated_or_altered_bytes_never_give_another_model(saved):
    original, expected = saved.read_bytes(), scores_of(cmf_core.load(saved), LATER)
    rng = np.random.default_rng(0)
    for at in [0, *rng.integers(len(original), size=60), *range(len(original) - 120, len(original), 3)]:
        saved.write_bytes(original[:at])
        with pytest.raises(ModelFileError, match=r"model\.cmf"):
            cmf_core.load(saved)
        saved.write_bytes(original[:at] + bytes([original[at] ^ 0x41]) + original[at + 1 :])
        try:
            model = cmf_core.load(saved)
        except ModelFileError:
            continue
        assert np.array_equal(scores_of(model, LATER), expected)  # a byte of the container that carries nothing


@pytest.mark.parametrize(
    ("member", "old", "new", "compression", "message"),
    [
        ("model.json", b'"version": 2', b'"version": 9', zipfile.ZIP_STORED, "version 9.*upgrade"),
        ("model.json", b'"nnz": 4', b'"nnz": 3', zipfile.ZIP_STORED, "checksum"),
        ("model.json", b"cmf-core", b"other", zipfile.ZIP_STORED, "not a cmf-core model"),
        ("0.npy", b",), }            ", b"000000000000,), }", zipfile.ZIP_STORED, "header"),
        ("0.npy", b"'<i8'", b"'|O8'", zipfile.ZIP_STORED, "header"),
        ("0.npy", b"", b"", zipfile.ZIP_DEFLATED, "compressed"),
    ],
)
def test_a_repacked_file_is_refused(saved, member, old, new, compression, message):
    with zipfile.ZipFile(saved) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members[member]
    with zipfile.ZipFile(saved, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(old, new) if name == member else data)
    with pytest.raises(ModelFileError, match=message):
        cmf_core.load(saved)


def test_parts_that_do_not_fit_are_refused_despite_a_right_checksum(saved):
    with saved.open("rb") as file:
        document = read_document(file)
    document["fitted"]["sums"] = document["fitted"]["sums"][1:]
    write_document(saved, document)
    with pytest.raises(ModelFileError, match="sums has the shape"):
        cmf_core.load(saved)


def test_a_pickle_is_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    (tmp_path / "model").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ModelFileError):
        cmf_core.load(tmp_path / "model")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.skipif(not hasattr(signal, "SIGXFSZ"), reason="needs a limit on file size")
@pytest.mark.parametrize("outcome", ["SIG_IGN", "SIG_DFL"], ids=["disk full", "killed"])
def test_a_failed_save_leaves_the_earlier_file(saved, outcome):
    before = saved.read_bytes()
    script = f"""
import resource, signal, sys, cmf_core
model = cmf_core.load(sys.argv[1])
model.metadata["changed"] = True
signal.signal(signal.SIGXFSZ, signal.{outcome})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
model.save(sys.argv[1])
"""
    result = subprocess.run([sys.executable, "-c", script, saved], capture_output=True, text=True)
    if outcome == "SIG_IGN":
        assert "File too large" in result.stderr
        assert list(saved.parent.iterdir()) == [saved]
    else:
        assert result.returncode == -signal.SIGXFSZ
    assert saved.read_bytes() == before
