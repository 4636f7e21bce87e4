"""Fetches a publisher's file, checks it, and puts it in place."""

import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from fairrec_gym.errors import InputError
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
            f"{' or '.join(self.urls)} and {where_to_put(files, folder)}"
        )

    def _fetch_from(self, url: str, folder: Path, files: list[str]) -> None:
        import pooch

        pooch.get_logger().setLevel("WARNING")
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=storage.SCRATCH_PREFIX) as scratch:
            path = Path(pooch.retrieve(url, self.sha256, "download", scratch, progressbar=True))
            if self.file:
                storage.write(folder / self.file, path.read_bytes())
            else:
                _unzip(path, folder, files)


def where_to_put(files: list[str], folder: Path) -> str:
    return f"put {', '.join(files)} in {folder} (FAIRREC_DATA names the folder above it)."


def _unzip(path: Path, folder: Path, files: list[str]) -> None:
    with zipfile.ZipFile(path) as archive:
        for file in files:
            member = next((name for name in archive.namelist() if PurePosixPath(name).match(file)), None)
            if member is None:
                raise ValueError(f"the archive holds no {file}")
            storage.write(folder / file, archive.read(member))
