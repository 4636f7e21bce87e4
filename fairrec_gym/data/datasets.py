"""The named data sets: where their files are, how they are fetched, and how they are read."""

import os
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import platformdirs

from fairrec_gym.data import formats, synthetic
from fairrec_gym.data.ratings import Dataset
from fairrec_gym.errors import InputError, check_choice
from fairrec_gym.records import storage


@dataclass(frozen=True)
class Download:
    urls: tuple[str, ...]  # of the same bytes, tried in this order
    sha256: str
    file: str | None = None  # the name that it is kept under; None for an archive that is unzipped

    def fetch(self, folder: Path, missing: list[str]) -> None:
        """Writes those of the `missing` files that it holds."""
        files = [file for file in missing if self.file in (None, file)]
        if not files:
            return
        causes = []
        for url in self.urls:
            try:
                self._fetch_from(url, folder, files)
                return
            except (OSError, ValueError, zipfile.BadZipFile) as error:
                causes.append(str(error))
        raise InputError(
            f"Could not fetch {folder.name} ({'; '.join(causes)}). {'Get' if self.file else 'Unzip'} "
            f"{' or '.join(self.urls)} and {_where_to_put(files, folder)}"
        )

    def _fetch_from(self, url: str, folder: Path, files: list[str]) -> None:
        import pooch

        pooch.get_logger().setLevel("WARNING")
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=storage.SCRATCH_PREFIX) as scratch:
            path = Path(pooch.retrieve(url, self.sha256, "download", scratch, progressbar=True))
            if self.file:
                storage.write(folder / self.file, path.read_bytes())
                return
            with zipfile.ZipFile(path) as archive:
                for file in files:
                    members = [name for name in archive.namelist() if PurePosixPath(name).match(file)]
                    if not members:
                        raise ValueError(f"the archive holds no {file}")
                    storage.write(folder / file, archive.read(members[0]))


def _where_to_put(files: list[str], folder: Path) -> str:
    return f"put {', '.join(files)} in {folder} (FAIRREC_DATA names the folder above it)."


@dataclass(frozen=True)
class NamedDataset:
    files: tuple[str, ...]  # under <data folder>/<name>/, in the order that `read` takes them
    read: Callable[..., Dataset]
    terms: str = ""
    downloads: tuple[Download, ...] = ()
    # Set for a full matrix, in which every user answered every item: the share that its thin sample holds.
    sample_density: float | None = None
    people: str | None = None  # the file of the users' genders and ages, which is fetched when it is wanted


def _zipped(url: str, sha256: str) -> tuple[Download, ...]:
    return (Download((url,), sha256),)


def _each_file(checksums: dict[str, str], *folders: str) -> tuple[Download, ...]:
    urls = {file: tuple(folder + file for folder in folders) for file in checksums}
    return tuple(Download(urls[file], sha256, file) for file, sha256 in checksums.items())


_GROUPLENS = (
    "MovieLens is GroupLens's: for research, with credit (Harper and Konstan 2015), and no redistribution "
    "or commercial use without their permission. See https://grouplens.org/datasets/movielens/."
)
_GITHUB = "https://raw.githubusercontent.com"
_KUAIREC = f"{_GITHUB}/xiwenchao/fully_observed_demo/ddd1ab6b2f0f021fc74fb725ceb7aca341a55544/data/"
_KUAIREC_FILES = {
    "review_dict_test.json": "d758d98abae890f68df871ad86dec2d7fe8fa4cc1842a6d16b980f6fa0c7ed31",
    "photo_test.json": "54bfaff99b526c7c6a1d2558c9498c94ea3d48747f14004436e1a5b3dd5a7466",
    "photo_trans.json": "7edd5c699bc5184ff3e8be6631d5a6b78a3f7e54ba6653edf1164225d03f14d1",
    "item_dict-merge.json": "fd8530cf284a198d4a57b116bfc4245afec2aba533ae6dc5053b0a371f30d0ca",
}
_JESTER = f"{_GITHUB}/BerkeleyAutomation/Jester-Frontend/4449c6e7f4a8d3644308f5c5edc7e11404ea808b/dataset/"
_JESTER_FILES = {
    "jester_dataset_1_1.zip": "cb7841756ded125b15f3d95c9f8241224065e96354c132a46ae4214deeab7615",
    "jester_dataset_1_2.zip": "4d312fd824d8c8cb2c9c952a7b1fb7c00d1f5fd3ece370f7285aa701d371748b",
}
_STEAM = f"{_GITHUB}/XuChen0427/LTP-MMF/96d7815d01465caaabc63b5be001d7deb0ba87bf/dataset/"
_STEAM_FILES = {"steam.inter": "c929239b70018ac88e6de15d90a7ae7da4617575b82c23e7d7d5e350a19fc5d5"}
# Later commits lack the file.
_XWINES = f"{_GITHUB}/rogerioxavier/X-Wines/6082668ce552912497a8ec0836655497502e383f/Dataset/last/"
_XWINES_SHA256 = "6ffd494e53eb4098b0e9cf38ffac6322967d6b0b8b5106a833f482bd58db9ebf"
_XWINES_FILES = {"XWines_Slim_1K_wines_150K_ratings.zip": _XWINES_SHA256}

DATASETS = {
    "ml-100k": NamedDataset(
        ("u.data", "u.item", "u.genre"),
        formats.read_ml100k,
        _GROUPLENS,
        _zipped(
            "https://files.grouplens.org/datasets/movielens/ml-100k.zip",
            "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
        ),
        people="u.user",
    ),
    "ml-1m": NamedDataset(
        ("ratings.dat", "movies.dat"),
        formats.read_ml1m,
        _GROUPLENS,
        _zipped(
            "https://files.grouplens.org/datasets/movielens/ml-1m.zip",
            "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
        ),
        people="users.dat",
    ),
    "coat": NamedDataset(
        (
            "train.ascii",
            "test.ascii",
            "user_item_features/item_features.ascii",
            "user_item_features/item_features_map.txt",
        ),
        formats.read_coat,
        "Coat is under CC BY-NC 4.0: with credit (Schnabel et al. 2016), and no commercial use. "
        "See https://www.cs.cornell.edu/~schnabts/mnar/.",
        _zipped(
            "https://www.cs.cornell.edu/~schnabts/mnar/coat.zip",
            "6073d0b515ed1f6e830e4fead66dc76ad7991a7553eaa58e228b234a9d19daed",
        ),
    ),
    "yahoo-r3": NamedDataset(
        ("ydata-ymusic-rating-study-v1_0-train.txt", "ydata-ymusic-rating-study-v1_0-test.txt"),
        formats.read_yahoo_r3,
        "Yahoo! Music R3 needs a signed agreement with Yahoo and has no public download.",
    ),
    "kuairec": NamedDataset(
        tuple(_KUAIREC_FILES),
        formats.read_kuairec,
        "KuaiRec is under CC BY-SA 4.0: with credit (Gao et al. 2022), and shared alike. "
        "See https://github.com/chongminggao/KuaiRec.",
        _each_file(_KUAIREC_FILES, f"{_KUAIREC}FM-train-data/"),
        sample_density=0.07,
    ),
    "jester": NamedDataset(
        tuple(_JESTER_FILES),
        formats.read_jester,
        "Jester is free for research, with credit (Goldberg et al. 2001). "
        "See https://eigentaste.berkeley.edu/dataset/.",
        _each_file(_JESTER_FILES, "https://eigentaste.berkeley.edu/dataset/", _JESTER),
        sample_density=0.34,
    ),
    "steam": NamedDataset(
        tuple(_STEAM_FILES),
        formats.read_steam,
        "No licence is stated for these Steam reviews, so ask their authors before you share them or use "
        "them commercially. Credit Kang and McAuley 2018, and Xu et al. 2024 for the extract. "
        "See https://github.com/XuChen0427/LTP-MMF.",
        _each_file(_STEAM_FILES, _STEAM),
    ),
    "xwines": NamedDataset(
        tuple(_XWINES_FILES),
        formats.read_xwines,
        "X-Wines is under CC0. Credit de Azambuja, Morais and Filipe 2023. "
        "See https://github.com/rogerioxavier/X-Wines.",
        _each_file(_XWINES_FILES, _XWINES),
    ),
    "synthetic": NamedDataset((), synthetic.generate),
}


def is_full_matrix(name: object) -> bool:
    return isinstance(name, str) and name in DATASETS and DATASETS[name].sample_density is not None


def data_folder() -> Path:
    return Path(os.environ.get("FAIRREC_DATA") or platformdirs.user_data_dir("fairrec-gym")).expanduser()


def load_dataset(name: str) -> Dataset:
    """A data set by its name, such as "ml-1m". A public one is downloaded on first use."""
    paths = dataset_files(name)
    return DATASETS[name].read(*paths)


def dataset_files(name: str, files: tuple[str, ...] = ()) -> list[Path]:
    """The data set's usual files, or these, downloaded first if they are missing and public."""
    check_choice("dataset", name, DATASETS)
    source, folder = DATASETS[name], data_folder() / name
    files = files or source.files
    missing = [file for file in files if not (folder / file).is_file()]
    if missing:
        if not source.downloads:
            raise InputError(f"{source.terms} When you have it, {_where_to_put(missing, folder)}")
        print(f"Downloading {name}. {source.terms}", file=sys.stderr)
        for download in source.downloads:
            download.fetch(folder, missing)
    return [folder / file for file in files]
