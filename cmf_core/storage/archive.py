"""The model file: a ZIP archive of one JSON document, its arrays and their checksum. See docs/model-files.md."""

import hashlib
import io
import json
import math
import os
import zipfile
from typing import IO, Any

import numpy as np

from cmf_core.arrays.types import Array, Document
from cmf_core.runtime.atomic import replacing
from cmf_core.storage.migrations import from_format_1

FORMAT, VERSION = "cmf-core", 2
MANIFEST, CHECKSUM = "model.json", "sha256"
_PIECE = 1 << 24


class ModelFileError(ValueError):
    """The file is not a model that this version can load.

    Examples
    --------
    >>> import cmf_core
    >>> try:
    ...     cmf_core.load(cmf_core.__file__)
    ... except cmf_core.ModelFileError:
    ...     print("no model")
    no model
    """


def write_document(path: str | os.PathLike[str], document: Document) -> None:
    arrays: list[Array] = []
    manifest = json.dumps(
        {"format": FORMAT, "version": VERSION, **_to_json(document, arrays)}, allow_nan=False
    ).encode()
    digest = hashlib.sha256(manifest)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)
        for number, array in enumerate(arrays):
            array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
            header = io.BytesIO()
            np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
            data = array.reshape(-1).view(np.uint8).data
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                for piece in (header.getbuffer(), *(data[at : at + _PIECE] for at in range(0, len(data), _PIECE))):
                    digest.update(piece)
                    member.write(piece)
        archive.writestr(zipfile.ZipInfo(CHECKSUM), digest.hexdigest())


def read_document(file: IO[bytes]) -> Document:
    """Raises ModelFileError, or whatever the ZIP, JSON and NPY readers make of a damaged file."""
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1 for member in members):
            raise ModelFileError("it has compressed or encrypted members, which a model file never has")
        if sum(max(member.file_size, member.compress_size) for member in members) > size:
            raise ModelFileError("its members claim more bytes than it holds")
        if MANIFEST not in archive.namelist():
            raise ModelFileError("it is a ZIP archive, but not a cmf-core model")
        manifest = archive.read(MANIFEST)
        document = json.loads(manifest)
        if document.pop("format", None) != FORMAT:
            raise ModelFileError("it is not a cmf-core model")
        if (version := document.pop("version")) not in range(1, VERSION + 1):
            raise ModelFileError(
                f"it has format version {version}, and this cmf-core reads up to {VERSION}; upgrade it"
            )
        digest = hashlib.sha256(manifest)
        arrays = {number: _read_array(archive, f"{number}.npy", digest) for number in range(len(members) - 2)}
        if archive.read(CHECKSUM) != digest.hexdigest().encode():
            raise ModelFileError("its checksum does not match, so it has been altered")
    document = dict(_from_json(document, arrays))
    if version == 1:
        from_format_1(document)
    return dict(document)


def _read_array(archive: zipfile.ZipFile, name: str, digest: Any) -> Array:
    size = archive.getinfo(name).file_size
    with archive.open(name) as member:
        header = member.read(10)
        header += member.read(int.from_bytes(header[8:], "little"))
        digest.update(header)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(io.BytesIO(header[8:]))
        if dtype.kind not in "biuf" or fortran or math.prod(shape) * dtype.itemsize != size - len(header):
            raise ModelFileError(f"{name} is not the array that its header describes")
        array = np.empty(shape, dtype)
        data = array.reshape(-1).view(np.uint8).data
        for at in range(0, len(data), _PIECE):
            data[at : at + _PIECE] = piece = member.read(_PIECE)
            digest.update(piece)
    return array


def _to_json(value: Any, arrays: list[Array]) -> Any:
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"$array": len(arrays) - 1}
    if isinstance(value, dict):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _to_json(item, arrays) for key, item in value.items()}
        return {"$pairs": [_to_json(pair, arrays) for pair in value.items()]}
    if isinstance(value, list | tuple):
        return [_to_json(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _from_json(value: Any, arrays: dict[int, Array]) -> Any:
    if isinstance(value, list):
        return [_from_json(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value:
        return arrays.pop(value["$array"])  # once each, so that a small file cannot stand for a large model
    if "$pairs" in value:
        return dict(_from_json(value["$pairs"], arrays))
    return {key: _from_json(item, arrays) for key, item in value.items()}
