"""Copy a seeded sample of a data set, for backbones that are too slow for all of it.

python benchmarks/sample.py DATA/pacs DATA/pacs-sample 20
"""

import random
import shutil
import sys
from pathlib import Path


def main(root: Path, out: Path, per_class: int) -> None:
    for folder in sorted(path for path in root.glob("*/*") if path.is_dir()):
        name, images = folder.relative_to(root), sorted(folder.iterdir())
        (out / name).mkdir(parents=True)
        for image in random.Random(name.as_posix()).sample(images, min(per_class, len(images))):
            shutil.copy(image, out / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
