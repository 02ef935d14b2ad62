"""Says what a file is, and what to do, when it is one that users take for a model."""

import re
from pathlib import Path

START_BYTES = 512  # a tar file's mark lies at 257

_UNPACK = "unpack it with `{}`, and give the model file from inside"
_FREEZE = "make a model file of it with `dp freeze -c FOLDER -o model.pb`"
_CHECKPOINT = f"part of a TensorFlow checkpoint; {_FREEZE}"
_SAVED_MODEL = "a TensorFlow SavedModel; make a .dp file of it with `dp convert-backend`"
_TEXT = rb"(\xef\xbb\xbf)?\s*"
_BY_START = {
    rb"\Z": "empty; the copy or download that made it has failed, so get it again",
    rb"\x1f\x8b": "compressed with gzip; " + _UNPACK.format("gunzip` or `tar xf"),
    rb"BZh[1-9]1AY": "compressed with bzip2; " + _UNPACK.format("bunzip2` or `tar xf"),
    rb"\xfd7zXZ\0": "compressed with xz; " + _UNPACK.format("unxz` or `tar xf"),
    rb"\x28\xb5\x2f\xfd": "compressed with zstd; " + _UNPACK.format("unzstd` or `tar xf"),
    rb".{257}ustar *\0": "a tar archive; " + _UNPACK.format("tar xf"),
    rb"7z\xbc\xaf": "a 7-Zip archive; " + _UNPACK.format("7z x"),
    rb"Rar!\x1a\x07": "a RAR archive; " + _UNPACK.format("unrar x"),
    _TEXT + rb"<(?i:!doctype|html|head|body|script|meta|\?xml|!--)": (
        "a web page (HTML or XML), which a download has saved in place of the model; "
        "download the model again from its raw or direct link"
    ),
    _TEXT + rb"version https://git-lfs": "a Git LFS pointer; fetch the model with `git lfs pull`",
    _TEXT + rb'\{\s*"': (
        "a JSON file, such as a training script, and not a model; give the file from `dp freeze`"
    ),
    _TEXT + rb"node \{": "a graph as text (.pbtxt); make a .pb file with `dp convert-from pbtxt`",
    _TEXT + rb"model_checkpoint_path:": _CHECKPOINT,
    _TEXT + rb"[^\0\n]*\.pt\s*\Z": "only the name of a checkpoint; give the .pt file that it names",
    # A .meta file starts with a list of operations, where a graph has the name of a node.
    rb"\n[\x80-\xff]*[\0-\x7f]\x12": _CHECKPOINT,
    rb"\x08\x01\x12": _SAVED_MODEL,
    rb"\x80[\x02-\x05]": (
        "a Python pickle, or a file of PyTorch before 1.6, and not a model of DeePMD-kit 3"
    ),
}
# These hold bare numbers, and TensorFlow too knows them by their names.
_CHECKPOINT_SUFFIX = re.compile(r"\.(index|data-\d+-of-\d+)")
_MODEL_SUFFIXES = (".envmat", ".pb", ".pth", ".pt2", ".pte", ".dp", ".pt")


def refuse_foreign(path: Path, start: bytes) -> None:
    """`start` is the file's first START_BYTES."""
    if start and _CHECKPOINT_SUFFIX.fullmatch(path.suffix):
        raise ValueError(f"it is {_CHECKPOINT}")
    for pattern, kind in _BY_START.items():
        if re.match(pattern, start, re.DOTALL):
            raise ValueError(f"it is {kind}")


def require_file(path: Path) -> None:
    """A path that does not exist at all is left to `open`."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder, not a model file{_advice(path)}")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a pipe or a device; save the model as a file, and give that")
    if not path.exists() and Path(f"{path}.index").exists():
        raise ValueError(f"{path} is a TensorFlow checkpoint; {_FREEZE}")


def _advice(folder: Path) -> str:
    files = sorted(folder.iterdir())
    if folder / "saved_model.pb" in files:
        return f": it is {_SAVED_MODEL}"
    for suffix in _MODEL_SUFFIXES:
        if models := [file for file in files if file.suffix == suffix]:
            return f"; give a file in it, such as {models[0]}"
    if any(_CHECKPOINT_SUFFIX.fullmatch(file.suffix) for file in files):
        return f": it holds a TensorFlow checkpoint; {_FREEZE}"
    return ""
