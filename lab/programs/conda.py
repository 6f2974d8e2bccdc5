"""Programs from conda-forge, with no conda on the machine."""

import asyncio
import shutil
from dataclasses import dataclass
from pathlib import Path

from lab.errors import LabError


@dataclass(frozen=True)
class CondaPackages:
    specs: tuple[str, ...]

    def unpack(self, folder: Path) -> None:
        downloads = folder / "downloads"
        try:
            asyncio.run(self._install(folder, downloads))
        except Exception as error:  # rattler's errors share no base class.
            raise LabError(f"conda-forge did not supply {', '.join(self.specs)}: {error}") from error
        shutil.rmtree(downloads)

    async def _install(self, folder: Path, downloads: Path) -> None:
        import rattler  # Slow to import, and needed once.

        records = await rattler.solve(
            ["conda-forge"],
            self.specs,
            gateway=rattler.Gateway(cache_dir=downloads),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, folder, cache_dir=downloads, show_progress=False)
