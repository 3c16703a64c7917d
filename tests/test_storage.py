import io
import json
import zipfile

import numpy as np
import pytest

from tilecode_rl import storage
from tilecode_rl.storage import Saved, atomic_write, read_model, write_model

MODEL = Saved("Thing", {"name": "λ", "sizes": [1, 2]}, {"weights": np.arange(6.0).reshape(2, 3)})


@pytest.fixture
def file(tmp_path):
    write_model(tmp_path / "model", MODEL)
    return tmp_path / "model"


def save_raw(file, arrays=(), **changes):
    header = {"format": "tilecode-rl", "format_version": 1, "kind": "Thing"} | changes
    with file.open("wb") as opened:
        np.savez(opened, header=np.frombuffer(json.dumps(header).encode(), "u1"), **dict(arrays))


def test_a_model_comes_back_from_exactly_its_path_and_numpy_reads_it(file):
    saved = read_model(file)
    assert (saved.kind, saved.header) == (MODEL.kind, MODEL.header)
    assert np.array_equal(saved.array("weights", np.float64, (2, None)), MODEL.arrays["weights"])
    with np.load(file, allow_pickle=False) as plain:
        assert json.loads(plain["header"].tobytes())["format_version"] == 3


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file_and_no_draft(file, error):
    before = file.read_bytes()
    with pytest.raises(type(error)) as raised, atomic_write(file) as opened:
        opened.write(b"half")
        raise error
    assert (file.read_bytes(), list(file.parent.iterdir())) == (before, [file])
    assert getattr(raised.value, "filename", str(file)) == str(file)


def test_the_longest_name_can_be_written_and_a_folder_cannot(tmp_path, monkeypatch):
    write_model(tmp_path / ("x" * 255), MODEL)
    assert read_model(tmp_path / ("x" * 255)).kind == "Thing"
    monkeypatch.chdir(tmp_path)
    with pytest.raises(IsADirectoryError):
        write_model(".", MODEL)


def test_every_truncation_and_every_changed_byte_is_refused_or_harmless(file):
    whole = file.read_bytes()
    for size in range(0, len(whole), 7):
        file.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="truncated"):
            read_model(file)
    for place in range(len(whole)):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 0x0C]) + whole[place + 1 :])
        try:
            saved = read_model(file)
        except ValueError:
            continue
        assert saved.header == MODEL.header
        assert all(np.array_equal(a, MODEL.arrays["weights"]) for a in saved.arrays.values())


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 4}, "Upgrade"),
        ({"format_version": "1"}, "no valid format version"),
        ({"format": "other"}, "not a tilecode-rl model"),
        ({"arrays": {"x": np.array([print], object)}}, "allow_pickle"),
    ],
)
def test_newer_foreign_and_pickled_files_are_refused(file, changes, cause):
    save_raw(file, **changes)
    with pytest.raises(ValueError, match=cause):
        read_model(file)


def test_an_array_that_claims_more_than_it_holds_is_never_allocated(file):
    claim = io.BytesIO()
    about = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(claim, about)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("huge.npy", claim.getvalue())
    with pytest.raises(ValueError, match="does not fit"):
        read_model(file)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_a_small_file_cannot_unpack_to_a_huge_one(file, method):
    array = io.BytesIO()
    np.save(array, np.zeros(2**22 if method == zipfile.ZIP_DEFLATED else 1))
    with zipfile.ZipFile(file, "a", method) as archive:
        archive.writestr("zeros.npy", array.getvalue())
    with pytest.raises(ValueError, match="compressed"):
        read_model(file)


def test_a_model_past_the_size_limit_is_neither_read_nor_written(file, monkeypatch):
    monkeypatch.setattr(storage, "MAX_MODEL_BYTES", 10)
    with pytest.raises(ValueError, match="at most"):
        read_model(file)
    with pytest.raises(ValueError, match="at most"):
        write_model(file, MODEL)


@pytest.mark.parametrize(
    "array", [np.zeros(3), np.zeros((2, 1)), np.zeros(2, int), np.array([0, np.inf])]
)
def test_an_array_of_the_wrong_kind_is_refused(array):
    with pytest.raises(ValueError, match="array 'x'"):
        Saved("Thing", {}, {"x": array}).array("x", np.float64, (2,))


def test_an_output_replaces_only_a_file_of_its_own_kind(file, tmp_path):
    (other := tmp_path / "log.csv").write_text("a,b\n")
    (empty := tmp_path / "empty").touch()
    for path, kind in ((file, "Thing"), (other, None), (empty, "Thing"), (tmp_path / "new", "A")):
        storage.check_replaceable(path, kind)
    for path, kind, held in ((file, None, "Thing"), (file, "A", "Thing"), (other, "A", "other")):
        with pytest.raises(ValueError, match=f"{held}.*--overwrite"):
            storage.check_replaceable(path, kind)
        storage.check_replaceable(path, kind, overwrite=True)
