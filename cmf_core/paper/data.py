"""The experiment's events: MovieLens 100K, or generated ones of the same shape."""

import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from cmf_core.arrays.types import Array
from cmf_core.runtime.extras import import_extra

COLUMNS = ("liked", "user", "item", "genre")
SHAPE = (2, 943, 1682, 19)
N_EVENTS = 100_000
LIKE = 4

URL = "https://files.grouplens.org/datasets/movielens/ml-100k.zip"
CHECKSUM = "md5:0e33842e24a9c977be4e0107933c0723"


def download() -> Path:
    """The zip in the user's cache, fetched if it is not there or fails its checksum."""
    pooch = import_extra("pooch", "download")
    return Path(pooch.retrieve(URL, CHECKSUM, "ml-100k.zip", pooch.os_cache("cmf-core")))


def read_movielens(path: str | os.PathLike[str]) -> Array:
    """Codes (n_events, 4) from the data set's folder or zip. A film's genre is its first."""
    ratings, films = (
        _read_table(Path(path), "u.data", None, range(3)),
        _read_table(Path(path), "u.item", "|", range(24)),
    )
    film_ids, genres = films[:, 0], films[:, 5:].argmax(axis=1)
    if len(unknown := np.setdiff1d(ratings[:, 1], film_ids)):
        raise ValueError(f"{path}: u.data rates film {unknown[0]}, which u.item lacks")
    order = np.argsort(film_ids)
    items = order[np.searchsorted(film_ids, ratings[:, 1], sorter=order)]
    users = np.unique(ratings[:, 0], return_inverse=True)[1]
    return np.stack([ratings[:, 2] >= LIKE, users, items, genres[items]], axis=1).astype(np.int32)


def _read_table(path: Path, name: str, delimiter: str | None, columns: range) -> Array:
    lines = [line for line in _read_member(path, name).removeprefix(b"\xef\xbb\xbf").splitlines() if line.strip()]
    if not lines:
        raise ValueError(f"{path}: {name} is empty")
    # A film's title, dates and address are not needed.
    skipped: Any = dict.fromkeys(range(1, 5), lambda _: 0) if delimiter else None
    try:
        return np.loadtxt(lines, np.int64, None, delimiter, skipped, usecols=columns, ndmin=2, encoding="latin-1")
    except ValueError as error:
        raise ValueError(f"{path}: {name} is not as in MovieLens 100K: {error}") from None


def _read_member(path: Path, name: str) -> bytes:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if path.is_dir() or zipfile.is_zipfile(path):
        root = path if path.is_dir() else zipfile.Path(path)
        for file in (root / name, root / "ml-100k" / name):
            if file.is_file():
                return file.read_bytes()
    raise ValueError(f"{path} is not the MovieLens 100K folder or zip: it holds no {name}")


def generate_events(seed: int = 0) -> Array:
    """Distinct pairs with skewed activity. A like follows leniency, quality and the user's taste for the genre."""
    rng = np.random.default_rng(seed)
    _, n_users, n_items, n_genres = SHAPE
    appeal = np.add.outer(rng.normal(0, 0.9, n_users), fame := rng.normal(0, 1.3, n_items))
    pairs = np.argpartition(-(appeal + rng.gumbel(size=appeal.shape)).ravel(), N_EVENTS)[:N_EVENTS]
    users, items = np.divmod(np.sort(pairs), n_items)
    genres = (n_genres * rng.random(n_items) ** 2.5).astype(int)[items]
    quality = 0.3 * (fame - 1.4) + rng.normal(0, 0.7, n_items)
    odds = (
        rng.normal(0.2, 0.8, n_users)[users] + quality[items] + rng.normal(0, 0.5, (n_users, n_genres))[users, genres]
    )
    return np.stack([rng.logistic(odds) > 0, users, items, genres], axis=1).astype(np.int32)
