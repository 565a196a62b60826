"""Images on disk: one file, a plain folder, class folders, or a folder with a label file."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from su_jax.data.classes import wnid_indices
from su_jax.data.images import SUFFIXES
from su_jax.data.label_files import EXPECTED_HEADER, Row, read_label_file
from su_jax.data.listing import Item, Listing, shortest_unique
from su_jax.errors import InputError, first_few, raise_all

_TABLE_SUFFIXES = (".csv", ".tsv")
_LABEL_FILE_STEMS = ("images", "dev_dataset", "labels")


def list_path(path: Path) -> Listing:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_file():
        if path.suffix.lower() in (*_TABLE_SUFFIXES, ".txt"):
            return _labelled(path, _required_rows(path))
        return Listing(_items([path], path.parent))
    if label_file := _find_label_file(path):
        return _labelled(*label_file)
    entries = _entries(path)
    # An earlier run that was written inside the data is no part of it.
    folders = [entry for entry in entries if entry.is_dir() and not _is_run(entry)]
    if any(map(_is_image, entries)) or not folders:
        skipped = [entry for entry in entries if not (_is_image(entry) or _is_run(entry))]
        images = list(filter(_is_image, entries))
        return Listing(_items(images, path), _note("that are not images", skipped, path))
    if [folder.name for folder in folders] == ["images"]:
        return list_path(folders[0])
    return _class_folders(path, folders)


def _entries(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def _is_run(folder: Path) -> bool:
    return (folder / "run.json").exists() or (folder / ".work").exists()


def _note(reason: str, paths: Sequence[Path], root: Path) -> list[str]:
    names = [str(path.relative_to(root)) for path in paths]
    return [f"Left out {len(names)} entries {reason}: {first_few(names)}."] if names else []


def _ids(names: Sequence[str]) -> list[str]:
    paths = map(PurePosixPath, names)
    return shortest_unique([(path.stem, str(path.parent / path.stem), str(path)) for path in paths])


def _items(files: Sequence[Path], root: Path, labels: dict[Path, int] | None = None) -> list[Item]:
    names = [file.relative_to(root).as_posix() for file in files]
    return [
        Item(image_id, name, file.read_bytes, labels[file.parent] if labels else None)
        for image_id, name, file in zip(_ids(names), names, files, strict=True)
    ]


def _class_folders(root: Path, folders: Sequence[Path]) -> Listing:
    labels, problems = {}, []
    for folder in folders:
        if folder.name.isdecimal():
            labels[folder] = int(folder.name)
        elif folder.name in wnid_indices():
            labels[folder] = wnid_indices()[folder.name]
        else:
            problems.append(f"{folder.name}/ is not named by an ImageNet wnid or a 0-based class")
    raise_all(f"{root}, read as class folders because it holds no images itself,", problems)
    by_class = [_entries(folder) for folder in sorted(labels, key=labels.__getitem__)]
    # Taking the classes in turn lets a limit sample all of them.
    entries = [entry for entry in chain(*zip_longest(*by_class)) if entry]
    skipped = [entry for entry in entries if not _is_image(entry)]
    items = _items(list(filter(_is_image, entries)), root, labels)
    return Listing(items, _note("that are not images", skipped, root))


def _find_label_file(folder: Path) -> tuple[Path, list[Row]] | None:
    found, unknown = [], []
    for path in _entries(folder):
        has_usual_name = path.stem.lower() in _LABEL_FILE_STEMS
        suffix = path.suffix.lower()
        if has_usual_name and suffix in (".xlsx", ".xls", ".ods"):
            unknown.append(path)
        elif suffix in _TABLE_SUFFIXES or (has_usual_name and suffix == ".txt"):
            if (rows := read_label_file(path)) is not None:
                found.append((path, rows))
            elif has_usual_name:
                unknown.append(path)
    if len(found) > 1:
        names = first_few([path.name for path, _ in found])
        raise InputError(f"{folder} has several label files ({names}). Name one as the data.")
    if unknown and not found:
        raise _no_header(unknown[0])
    return found[0] if found else None


def _required_rows(path: Path) -> list[Row]:
    if (rows := read_label_file(path)) is None:
        raise _no_header(path)
    return rows


def _no_header(path: Path) -> InputError:
    return InputError(f"{path} has no header that su_jax knows. {EXPECTED_HEADER}")


def _labelled(label_file: Path, rows: Sequence[Row]) -> Listing:
    folder = label_file.parent / "images"
    folder = folder if folder.is_dir() else label_file.parent
    present = list(filter(_is_image, _entries(folder)))
    # NIPS ids have no extension, and macOS may spell a name's accents otherwise than the table.
    by_name = defaultdict(list)
    for path in present:
        for name in (path.stem, path.name):
            by_name[normalize("NFC", name)].append(path)

    files, problems = [], []
    for row in rows:
        matches = by_name[normalize("NFC", row.name)]
        has_suffix = Path(row.name).suffix.lower() in SUFFIXES
        files.append(matches[0] if matches else folder / (row.name + ".png" * (not has_suffix)))
        names = first_few([path.name for path in matches])
        problems.append((f"could be any of {names}",) if len(matches) > 1 else ())

    distinct = list(dict.fromkeys(files))
    relative = [file.as_posix().removeprefix(f"{folder.as_posix()}/") for file in distinct]
    ids = dict(zip(distinct, _ids(relative), strict=True))
    items = [
        Item(
            ids[file],
            f"{row.name} ({label_file.name} line {row.line})",
            file.read_bytes,
            row.label,
            row.target,
            row.problems + own_problems,
        )
        for row, file, own_problems in zip(rows, files, problems, strict=True)
    ]
    unlisted = [path for path in present if path not in ids]
    return Listing(items, _note(f"that {label_file.name} does not list", unlisted, folder))
